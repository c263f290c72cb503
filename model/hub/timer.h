#pragma once

#include <chrono>
#include <stop_token>

namespace ringlet::model::hub {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;

// The clock that retries wait on, so that a test can pass minutes at once. Thread-safe.
class Timer {
 public:
  virtual ~Timer() = default;

  virtual Clock::time_point Now() = 0;
  // Throws Error as soon as `stop` is requested.
  virtual void SleepUntil(Clock::time_point time, const std::stop_token& stop) = 0;
};

Timer& SystemTimer();

void ThrowIfStopped(const std::stop_token& stop);

}  // namespace ringlet::model::hub
