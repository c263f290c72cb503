#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "model/hub/timer.h"

namespace ringlet::model::hub {

// Time passes only by sleeping, and at once, unless the timer is frozen.
class FakeTimer final : public Timer {
 public:
  Clock::time_point Now() override {
    const std::lock_guard lock(mutex_);
    return now_;
  }

  void SleepUntil(Clock::time_point time, const std::stop_token& stop) override {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.notify_all();
    changed_.wait_for(lock, stop, kDeadline, [&] { return !frozen_; });
    --sleepers_;
    ThrowIfStopped(stop);
    now_ = std::max(now_, time);
  }

  Clock::duration Elapsed() { return Now().time_since_epoch(); }

  void SetFrozen(bool frozen) {
    const std::lock_guard lock(mutex_);
    frozen_ = frozen;
    changed_.notify_all();
  }

  // False if so many threads do not come to sleep at once while the timer is frozen.
  bool AwaitSleepers(int count) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kDeadline, [&] { return sleepers_ >= count || !frozen_; });
    return sleepers_ >= count;
  }

 private:
  static constexpr std::chrono::seconds kDeadline{60};  // Only a failing test reaches it.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Clock::time_point now_;
  bool frozen_ = false;
  int sleepers_ = 0;
};

}  // namespace ringlet::model::hub
