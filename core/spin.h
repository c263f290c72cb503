#pragma once

#include <sched.h>

#include "core/clock.h"

namespace ringlet::inline core {

// The first part of a wait: spin, then offer the core to other threads, then tell the caller to
// sleep.
class Spin {
 public:
  // With more busy threads than cores, spinning would only delay the one that is waited for.
  // Otherwise a wait of ordinary length makes no system call.
  explicit Spin(bool crowded = true) : busy_(crowded ? Duration::zero() : kBusy) {}

  // From now on the calling thread sleeps only in a wait that is longer than a GPU's step. A sleep
  // costs it 50 microseconds or more, in each of a step's many waits.
  static void StayAwake() { patience_ = kPatienceOfAStep; }

  // Passes a moment. False once the wait has lasted so long that sleeping costs little.
  bool Continue() {
    if (++turns_ < kUntimedTurns) return Pause();
    const TimePoint now = Clock::now();
    if (turns_ == kUntimedTurns) start_ = now;
    if (now - start_ < busy_) return Pause();
    if (now - start_ >= patience_) return false;
    sched_yield();
    return true;
  }

 private:
  static constexpr int64_t kUntimedTurns = 16;
  static constexpr Duration kBusy = std::chrono::microseconds(50);
  static constexpr Duration kPatienceOfAStep = std::chrono::milliseconds(100);
  static inline thread_local constinit Duration patience_ = std::chrono::milliseconds(1);

  static bool Pause() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
    return true;
  }

  Duration busy_;
  int64_t turns_ = 0;
  TimePoint start_;
};

}  // namespace ringlet::inline core
