#pragma once

#include <string>

#include <gtest/gtest.h>

#include "kernels/cuda/gpu.h"

namespace ringlet::kernels {

// Each allocation is apart, so that a sanitizer sees one that is overrun.
inline constexpr CudaSizes kTestSizes = {.scratch_bytes = 4 * kMiB, .slab_bytes = 0};

inline std::unique_ptr<Backend> MakeGpuBackend(Activations activations = Activations::kF32) {
  return MakeCudaBackend(FindGpu(0), activations, kTestSizes);
}

// Empty if there is one.
inline std::string WhyNoGpu() {
  try {
    CountGpus();
    return "";
  } catch (const Error& error) {
    return fmt::format("There is no GPU: {}.", error.what());
  }
}

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = WhyNoGpu(); !why.empty()) GTEST_SKIP() << why;
  }
};

}  // namespace ringlet::kernels
