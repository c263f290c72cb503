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

// With the candidates that `wishes` names as --kernels would, unchecked, unless the GPU lacks them.
inline std::unique_ptr<Backend> MakeGpuBackend(std::string_view wishes, int multiprocessors,
                                               const CudaSizes& sizes = kTestSizes) {
  std::unique_ptr<Backend> backend = MakeCudaBackend(FindGpu(0), Activations::kMayRound, sizes);
  KernelChoice choice{.multiprocessors = multiprocessors};
  for (const KernelSlot slot : kKernelSlots) {
    const KernelCandidate wish =
        ParseKernelWishes(wishes)[slot].value_or(KernelCandidate::kGeneral);
    if (backend->ReadinessOf(slot, wish).state != Readiness::State::kAbsent) choice.of[slot] = wish;
  }
  backend->Use(choice);
  return backend;
}

// Prompts keep their inputs in BF16, so it is as precise as the general kernels.
inline constexpr std::string_view kScaledDecode =
    "block-scaled,dense-prefill=tuned,experts-prefill=tuned";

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
