#include "model/hub/timer.h"

#include <condition_variable>
#include <mutex>

#include "core/error.h"

namespace ringlet::model::hub {
namespace {

class SteadyTimer final : public Timer {
 public:
  Clock::time_point Now() override { return Clock::now(); }

  void SleepUntil(Clock::time_point time, const std::stop_token& stop) override {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_until(lock, stop, time, [] { return false; });
    ThrowIfStopped(stop);
  }
};

}  // namespace

Timer& SystemTimer() {
  static SteadyTimer timer;
  return timer;
}

void ThrowIfStopped(const std::stop_token& stop) {
  if (stop.stop_requested()) {
    throw Error("The download was interrupted. Run the command again to resume it.");
  }
}

}  // namespace ringlet::model::hub
