#include "transport/survey.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <filesystem>

#include "core/error.h"
#include "core/os/host.h"
#include "core/release_with.h"
#include "transport/verbs/verbs_ports.h"

namespace ringlet::transport {
namespace {

// One entry for each IPv4 address of an interface, after one with no address.
std::vector<Port> ListInterfaces(const Descriptor& any_socket) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw Error("Cannot list the interfaces: {}.", ErrnoText(errno));
  const Owned<ifaddrs, freeifaddrs> list(first);
  std::vector<Port> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_PACKET) continue;
    Port port{.interface = entry->ifa_name, .up = (entry->ifa_flags & IFF_RUNNING) != 0};
    ifreq request = {};
    port.interface.copy(request.ifr_name, IFNAMSIZ - 1);
    if (ioctl(any_socket.get(), SIOCGIFMTU, &request) == 0) port.mtu = request.ifr_mtu;
    if (family == AF_INET) {
      const auto ipv4 = [](const sockaddr* a) {
        return reinterpret_cast<const sockaddr_in*>(a)->sin_addr;
      };
      const in_addr address = ipv4(entry->ifa_addr);
      std::array<char, INET_ADDRSTRLEN> text = {};
      port.address = inet_ntop(AF_INET, &address, text.data(), text.size());
      port.prefix_length = std::popcount(ipv4(entry->ifa_netmask).s_addr);
    }
    interfaces.push_back(std::move(port));
  }
  return interfaces;
}

// Bridges, tunnels and wireless are what containers, VPNs and laptops bring, and are never cables.
bool CouldBeCable(const Port& port) {
  const std::filesystem::path folder = std::filesystem::path("/sys/class/net") / port.interface;
  std::error_code ignored;
  const auto has = [&](const char* entry) { return exists(folder / entry, ignored); };
  return !port.address.empty() && !IsLoopback(port.address) && port.prefix_length < 32 &&
         !has("bridge") && !has("tun_flags") && !has("wireless");
}

int PinnedGidIndex() {
  const char* text = std::getenv("NCCL_IB_GID_INDEX");
  return text == nullptr ? -1 : static_cast<int>(std::strtol(text, nullptr, 10));  // Empty is 0.
}

}  // namespace

Node SurveyNode(Listeners& listeners, RegisteredArena& arena) {
  const Address own = listeners.endpoint().tcp;
  Node node{.name = HostName(),
            .host_id = HostId(),
            .version = Version(),
            .kernel = KernelRelease(),
            .local_name = listeners.endpoint().local_name,
            .management = Port{.address = own.host, .up = true},
            .available_memory_bytes = AvailableMemory(),
            .pinned_gid_index = PinnedGidIndex(),
            .kexec_handover = HasKexecHandoverScratch()};
  rlimit memlock = {};
  if (getrlimit(RLIMIT_MEMLOCK, &memlock) == 0 && memlock.rlim_cur != RLIM_INFINITY) {
    node.memlock_bytes = static_cast<int64_t>(memlock.rlim_cur);
  }

  const std::vector<Port> interfaces = ListInterfaces(listeners.sockets().back());
  for (const Port& interface : interfaces) {
    if (interface.address == own.host) node.management = interface;
  }
  node.management.tcp_port = own.port;
  arena.Renew();
  SurveyVerbs(interfaces, arena, node);
  // A machine with RoCE ports is cabled through those.
  if (node.ports.empty()) {
    std::copy_if(interfaces.begin(), interfaces.end(), std::back_inserter(node.ports),
                 [&](const Port& port) {
                   return CouldBeCable(port) && port.interface != node.management.interface;
                 });
  }
  // A worker that was kept to loopback opens no other port, and does the dialling itself.
  for (Port& port : node.ports) {
    if (port.up && !port.address.empty() && !IsLoopback(own.host)) {
      port.tcp_port = listeners.Add(port.address).port;
    }
  }
  return node;
}

}  // namespace ringlet::transport
