#pragma once

#include "core/os/mapping.h"
#include "kernels/cpu/simd.h"
#include "kernels/cpu/thread_pool.h"

namespace ringlet::kernels {

// Measures what some threads of this CPU can do at best. Each call takes a fraction of a second.
class MachineLimits {
 public:
  explicit MachineLimits(int threads);

  // From 1 GiB on huge pages, far more than any cache holds.
  double ReadBytesPerSecond();
  // F32 multiply-adds in registers, each counted as two operations.
  double FlopsPerSecond();

 private:
  const Simd& simd_;
  ThreadPool pool_;
  Mapping memory_;
};

}  // namespace ringlet::kernels
