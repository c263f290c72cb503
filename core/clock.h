#pragma once

#include <chrono>

namespace ringlet::inline core {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;

constexpr double ToSeconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}
inline double SecondsSince(TimePoint start) { return ToSeconds(Clock::now() - start); }

}  // namespace ringlet::inline core
