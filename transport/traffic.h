#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "core/extent.h"

namespace ringlet::transport {

// What a rank's exchanges have moved and cost. One thread adds to it, and any may read.
struct Traffic {
  struct Peer {
    std::atomic<int64_t> sent_bytes = 0;
    std::atomic<int64_t> errors = 0;  // Exchanges that were given up.
  };

  std::atomic<int64_t> wait_nanoseconds = 0;  // For other ranks, not for this one's device.
  std::array<Peer, kMaxRanks> peers;

  // For telling a slow ring from one that is stuck. They change only around sleeps.
  static constexpr int kNobody = -1;
  std::atomic<int> awaited = kNobody;  // The peer for which this rank sleeps.
  std::atomic<uint64_t> awaited_exchange = 0;
  std::atomic<uint64_t> wakings = 0;  // Sleeps after which something moved.
};

}  // namespace ringlet::transport
