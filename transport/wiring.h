#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/clock.h"
#include "core/os/address.h"
#include "transport/schedule/link_graph.h"

namespace ringlet::transport {

// In order of preference.
enum class Transport { kShm, kVerbs, kUcx, kTcp };
inline constexpr std::array kTransports = {Transport::kShm, Transport::kVerbs, Transport::kUcx,
                                           Transport::kTcp};

constexpr std::string_view NameOf(Transport transport) {
  constexpr std::array kNames = {"shm", "verbs", "ucx", "tcp"};
  return kNames.at(static_cast<size_t>(transport));
}

// DSCP 26 with ECN, as UCX has it: the usual choice for a switch's lossless queue.
inline constexpr int kDefaultTrafficClass = 106;

// Where a rank can be dialled.
struct Endpoint {
  Address tcp;
  std::string local_name;
};

// This rank's end of one path to a peer. A cable may carry several.
struct Rail {
  std::string interface;
  std::string address;
  std::string device;  // For RDMA; may be empty.
  int device_port = 1;
};

// One rank's links for one epoch. The two ends of a link must have been told the same.
struct Wiring {
  struct Peer {
    Rank rank{};
    std::string name;  // For messages.
    Transport transport = Transport::kTcp;
    bool dial = false;  // Otherwise the peer dials.
    // The connection is a TCP link itself. For the others it sets the link up, and shows by staying
    // open that the peer lives.
    Endpoint endpoint;
    std::vector<Rail> rails;  // For verbs and UCX, in the same order at both ends.
    // Where this rank can dial it for weights: on each of their cables, if they have any.
    std::vector<Address> doors;
  };

  Rank self{};
  std::string name;  // Begins the sentences of errors.
  LinkGraph graph{1};
  uint64_t epoch_key = 0;  // Random. A caller that does not know it is turned away.
  std::vector<Peer> peers;
  // For making the links, and for any wait in which nothing moves. A dead or frozen worker is
  // noticed long before; this is for a cable that has gone silent.
  Duration timeout = std::chrono::seconds(30);
  bool crowded =
      true;  // This host has more busy threads than cores, so waits should yield at once.
  std::optional<int> traffic_class;  // Of RoCE packets. Unset: each transport's default.
};

}  // namespace ringlet::transport
