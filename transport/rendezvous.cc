#include "transport/rendezvous.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <list>

#include "core/error.h"
#include "core/os/host.h"
#include "core/os/socket.h"
#include "transport/socket_result.h"

namespace ringlet::transport {
namespace {

// Callers that have yet to identify themselves. Beyond this many, the oldest is dropped.
constexpr int64_t kMaxStrangers = 4 * kMaxRanks;

// Both ends greet, the caller first. Over a local socket the arena's descriptor goes with it.
struct Greeting {
  uint64_t epoch_key = 0;
  int64_t rank = 0;
};

struct Handshake {
  Descriptor socket;
  bool local;
  const Wiring::Peer* peer = nullptr;  // Null for a caller that has not greeted.
  bool greeted = false;
  Greeting theirs;
  int64_t received_bytes = 0;
  Descriptor their_arena;
  std::optional<std::string> failure;

  bool must_greet() const { return peer != nullptr && !greeted; }
  bool heard() const { return received_bytes == sizeof theirs; }
};

// Room for one descriptor beside some bytes.
class Envelope {
 public:
  Envelope(void* bytes, size_t size) : piece_{bytes, size} {}

  msghdr message = {.msg_iov = &piece_,
                    .msg_iovlen = 1,
                    .msg_control = control_,
                    .msg_controllen = CMSG_LEN(sizeof(int))};

 private:
  iovec piece_;
  alignas(cmsghdr) char control_[CMSG_SPACE(sizeof(int))] = {};
};

void SendGreeting(Handshake& handshake, Greeting greeting, const Mapping& arena) {
  Envelope envelope(&greeting, sizeof greeting);
  if (handshake.local) {
    cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
    *header = {
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    const int descriptor = arena.descriptor().get();
    std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  } else {
    envelope.message.msg_controllen = 0;
  }
  // A new connection's buffer takes these few bytes whole or not at all.
  handshake.greeted =
      0 < BytesMoved(sendmsg(handshake.socket.get(), &envelope.message, MSG_NOSIGNAL),
                     handshake.failure);
}

void ReceiveGreeting(Handshake& handshake) {
  Envelope envelope(reinterpret_cast<std::byte*>(&handshake.theirs) + handshake.received_bytes,
                    sizeof(Greeting) - handshake.received_bytes);
  const int64_t count = BytesMoved(
      recvmsg(handshake.socket.get(), &envelope.message, MSG_CMSG_CLOEXEC), handshake.failure);
  handshake.received_bytes += count;
  const cmsghdr* header = count > 0 ? CMSG_FIRSTHDR(&envelope.message) : nullptr;
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    handshake.their_arena = Descriptor(descriptor);
  }
}

// Runs all of a rank's handshakes at once, so that no peer, and no stray caller, holds up another.
class Connector {
 public:
  Connector(const Wiring& wiring, const Listeners& listeners, const Mapping& arena)
      : wiring_(wiring), listeners_(listeners), arena_(arena), connections_(wiring.graph.ranks()) {}

  std::vector<Connection> Run(const AbortSignal& abort) {
    const TimePoint deadline = Clock::now() + wiring_.timeout;
    for (const Wiring::Peer& peer : wiring_.peers) {
      if (peer.dial) Dial(peer);
    }
    while (const Wiring::Peer* missing = FirstMissing()) {
      std::vector<pollfd> conditions(1);
      for (const Descriptor& socket : listeners_.sockets())
        conditions.push_back({socket.get(), POLLIN, 0});
      for (const Handshake& handshake : handshakes_) {
        const int16_t events = handshake.must_greet() ? POLLOUT : POLLIN;
        conditions.push_back({handshake.socket.get(), events, 0});
      }
      if (!abort.Sleep(conditions, deadline) || Clock::now() > deadline) {
        Fail(*missing, fmt::format("no answer in {:.3g} s.", ToSeconds(wiring_.timeout)));
      }
      handshakes_.remove_if([&](Handshake& handshake) { return Advance(handshake); });
      for (const Descriptor& socket : listeners_.sockets()) Accept(socket);
    }
    return std::move(connections_);
  }

 private:
  void Dial(const Wiring::Peer& peer) {
    try {
      const bool local = peer.transport == Transport::kShm;
      handshakes_.push_back(
          {local ? DialLocal(peer.endpoint.local_name) : DialTcp(peer.endpoint.tcp), local, &peer});
    } catch (const Error& error) {
      Fail(peer, error.what());
    }
  }

  void Accept(const Descriptor& listener) {
    Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) return;
    const auto stranger = [](const Handshake& handshake) { return handshake.peer == nullptr; };
    if (std::count_if(handshakes_.begin(), handshakes_.end(), stranger) == kMaxStrangers) {
      handshakes_.erase(std::find_if(handshakes_.begin(), handshakes_.end(), stranger));
    }
    handshakes_.push_back({std::move(socket), &listener == &listeners_.sockets().front()});
  }

  // Returns whether the handshake is over.
  bool Advance(Handshake& handshake) {
    if (handshake.must_greet()) {
      SendGreeting(handshake, {wiring_.epoch_key, Index(wiring_.self)}, arena_);
    } else {
      ReceiveGreeting(handshake);
    }
    if (handshake.heard() && !Identify(handshake)) handshake.failure = "it is not of this epoch";
    if (handshake.failure && handshake.peer != nullptr)
      Fail(*handshake.peer, *handshake.failure + ".");
    if (handshake.failure) return true;
    if (!handshake.heard() || !handshake.greeted) return false;
    connections_[Index(handshake.peer->rank)] = {std::move(handshake.socket),
                                                 std::move(handshake.their_arena)};
    return true;
  }

  bool Identify(Handshake& handshake) const {
    if (handshake.theirs.epoch_key != wiring_.epoch_key) return false;
    if (handshake.peer != nullptr) return Index(handshake.peer->rank) == handshake.theirs.rank;
    for (const Wiring::Peer& peer : wiring_.peers) {
      if (Index(peer.rank) == handshake.theirs.rank &&
          (peer.transport == Transport::kShm) == handshake.local && !peer.dial &&
          !connections_[Index(peer.rank)].socket) {
        handshake.peer = &peer;
      }
    }
    return handshake.peer != nullptr;
  }

  const Wiring::Peer* FirstMissing() const {
    for (const Wiring::Peer& peer : wiring_.peers) {
      if (!connections_[Index(peer.rank)].socket) return &peer;
    }
    return nullptr;
  }

  [[noreturn]] void Fail(const Wiring::Peer& peer, std::string_view cause) const {
    const std::string where =
        peer.transport == Transport::kShm ? "its local socket" : peer.endpoint.tcp.ToString();
    throw Error("{} has no connection with {} at {}: {}", wiring_.name, peer.name, where, cause);
  }

  const Wiring& wiring_;
  const Listeners& listeners_;
  const Mapping& arena_;
  std::list<Handshake> handshakes_;
  std::vector<Connection> connections_;
};

}  // namespace

Listeners::Listeners(const std::string& host) {
  endpoint_.local_name = fmt::format("ringlet-{:016x}", RandomBits());
  sockets_.push_back(ListenLocal(endpoint_.local_name));
  endpoint_.tcp = Add(host);
}

Address Listeners::Add(const std::string& host) {
  return BoundAddress(sockets_.emplace_back(ListenTcp({host, 0})));
}

std::vector<Connection> Rendezvous(const Wiring& wiring, const Listeners& listeners,
                                   const Mapping& arena, const AbortSignal& abort) {
  return Connector(wiring, listeners, arena).Run(abort);
}

}  // namespace ringlet::transport
