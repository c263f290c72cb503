#include "coordinator/membership/watchdog.h"

#include <utility>

namespace ringlet::coordinator {
namespace {

// From the last progress to the check that learns of it, and from the limit to the next check.
constexpr auto kLag = proto::kHeartbeatPeriod + std::chrono::milliseconds(500);

}  // namespace

std::optional<Watchdog::Stall> Watchdog::Check(TimePoint now, std::span<const Reading> ranks) {
  Stall stall;
  uint64_t progress = 0;
  bool paused = false;
  for (int rank = 0; const auto& [activity, heard] : ranks) {
    progress += activity.progress;
    // A paused rank holds up the others through no fault of theirs. Its silence has its own limit.
    paused |= now - heard > 3 * proto::kHeartbeatPeriod;
    if (activity.stepping) (activity.awaited ? stall.waiting : stall.stuck).push_back(Rank{rank});
    ++rank;
  }
  const bool idle = stall.stuck.empty() && stall.waiting.empty();
  if (std::exchange(progress_, progress) != progress || idle || paused) moved_at_ = now;
  if (now - moved_at_ < limit_ - kLag) return std::nullopt;
  return stall;
}

}  // namespace ringlet::coordinator
