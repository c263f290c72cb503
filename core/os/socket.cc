#include "core/os/socket.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>

#include "core/error.h"
#include "core/release_with.h"

namespace ringlet::inline core {
namespace {

using Resolved = Owned<addrinfo, freeaddrinfo>;

Resolved Resolve(const Address& address) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (error != 0) {
    throw InputError("Cannot find the host '{}': {}. Check the name, or give its IP address.",
                     address.host, gai_strerror(error));
  }
  return Resolved(found);
}

Descriptor Open(int family, int type) {
  Descriptor descriptor(socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!descriptor) throw Error("Cannot open a socket: {}.", ErrnoText(errno));
  return descriptor;
}

Descriptor Connect(const Address& address, int type) {
  const Resolved found = Resolve(address);
  Descriptor descriptor = Open(found->ai_family, type);
  if (connect(descriptor.get(), found->ai_addr, found->ai_addrlen) != 0 && errno != EINPROGRESS) {
    throw Error("Cannot reach {}: {}.", address.ToString(), ErrnoText(errno));
  }
  return descriptor;
}

// `attach` is bind or connect.
Descriptor OpenLocal(const std::string& name, decltype(&connect) attach) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Descriptor descriptor = Open(AF_UNIX, SOCK_STREAM);
  if (attach(descriptor.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw Error("Cannot use the local socket {}: {}.", name, ErrnoText(errno));
  }
  return descriptor;
}

}  // namespace

Descriptor ListenTcp(const Address& address, std::string_view port_flag) {
  const Resolved found = Resolve(address);
  Descriptor descriptor = Open(found->ai_family, SOCK_STREAM);
  const int on = 1;
  setsockopt(descriptor.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(descriptor.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(descriptor.get(), SOMAXCONN) != 0) {
    const int error = errno;
    throw InputError(
        "Cannot listen on {}: {}. {}", address.ToString(), ErrnoText(error),
        error == EADDRNOTAVAIL ? "Give --host an address of this machine."
        : error == EADDRINUSE
            ? fmt::format("Stop the program that has the port, or choose another with {}.",
                          port_flag)
            : fmt::format("Choose another port with {}.", port_flag));
  }
  return descriptor;
}

Descriptor DialTcp(const Address& address) { return Connect(address, SOCK_STREAM); }

Descriptor ListenLocal(const std::string& name) {
  Descriptor descriptor = OpenLocal(name, bind);
  if (listen(descriptor.get(), SOMAXCONN) != 0) throw Error("Cannot listen: {}.", ErrnoText(errno));
  return descriptor;
}

Descriptor DialLocal(const std::string& name) { return OpenLocal(name, connect); }

Address BoundAddress(const Descriptor& socket) {
  sockaddr_storage storage = {};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  std::array<char, NI_MAXHOST> host = {};
  std::array<char, NI_MAXSERV> port = {};
  if (getsockname(socket.get(), address, &length) != 0 ||
      getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw Error("Cannot tell a socket's address: {}.", ErrnoText(errno));
  }
  return {host.data(), std::stoi(port.data())};
}

std::string LocalAddressToward(const Address& peer) {
  return BoundAddress(Connect(peer, SOCK_DGRAM)).host;
}

}  // namespace ringlet::inline core
