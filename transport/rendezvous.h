#pragma once

#include <string>
#include <vector>

#include "core/os/mapping.h"
#include "transport/abort_signal.h"
#include "transport/wiring.h"

namespace ringlet::transport {

// A rank's listening sockets, on ports that the system picks.
class Listeners {
 public:
  // `host` is the address on which other machines reach this one.
  explicit Listeners(const std::string& host);

  // Also listens on a cable's address.
  Address Add(const std::string& host);

  const Endpoint& endpoint() const { return endpoint_; }
  const std::vector<Descriptor>& sockets() const { return sockets_; }  // The local one first.

 private:
  Endpoint endpoint_;
  std::vector<Descriptor> sockets_;
};

struct Connection {
  Descriptor socket;
  Descriptor their_arena;  // From a peer that shares memory.
};

// Gets a connection with each peer, by rank, on which both ends have shown the epoch's key. Throws
// Error that names the peer.
std::vector<Connection> Rendezvous(const Wiring& wiring, const Listeners& listeners,
                                   const Mapping& arena, const AbortSignal& abort);

}  // namespace ringlet::transport
