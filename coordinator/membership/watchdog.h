#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/clock.h"
#include "proto/messages.h"

namespace ringlet::coordinator {

// Notices a ring whose workers send heartbeats but whose step stands still, and finds what holds it
// up. A step may take any time as long as some rank gets on with it.
class Watchdog {
 public:
  struct Reading {
    proto::Activity activity;
    TimePoint heard;
  };
  struct Stall {
    // The ranks that owe a step and wait for no peer. If there are none, a link has lost something.
    std::vector<Rank> stuck;
    std::vector<Rank> waiting;
  };

  Watchdog(Duration limit, TimePoint now) : limit_(limit), moved_at_(now) {}

  // Call it several times a second, with each rank's latest. A stall is found within the limit.
  std::optional<Stall> Check(TimePoint now, std::span<const Reading> ranks);

 private:
  Duration limit_;
  TimePoint moved_at_;
  uint64_t progress_ = 0;
};

}  // namespace ringlet::coordinator
