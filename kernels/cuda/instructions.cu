// Kernels that ask the GPU about itself: which instructions it has, how fast they are, and the
// time.
#include "core/hash.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/scaled_mma.cuh"

namespace ringlet::kernels::cuda {
namespace {

// Each row, column and byte has a scale of its own. The codes are between 1 and 4, or FP4, so that
// every sum is exact and the two must be equal.
template <bool kFp4>
__device__ bool AgreesWithTwin() {
  bool agrees = true;
#pragma unroll
  for (int byte = 0; byte < 4; ++byte) {
    const auto bits = [&](int i) { return static_cast<uint32_t>(Mix(Lane(), 8 * byte + i)); };
    const auto e4m3 = [&](int i) { return (bits(i) & 0x8F8F8F8F) + 0x38383838; };
    const auto code = [&](int i) { return kFp4 ? bits(i) & 0x3C3C3C3C : e4m3(i); };
    const uint32_t a[4] = {code(0), code(1), code(2), code(3)};
    const uint32_t scale_a = 0x55443300 + 120 + Lane() / 4 + 8 * (Lane() % 2);
    const uint32_t scales_b = 0x88807870 + 0x01010101 * (Lane() / 4);
    float real[4] = {};
    float twin[4] = {};
    ScaledMma<kFp4>(real, a, e4m3(4), e4m3(5), scale_a, scales_b, byte);
    ScaledMma<kFp4, false>(twin, a, e4m3(4), e4m3(5), scale_a, scales_b, byte);
#pragma unroll
    for (int i = 0; i < 4; ++i) agrees = agrees && real[i] == twin[i];
  }
  return agrees;
}

__global__ void ProbeKernel(Instructions* found) {
  FollowPreviousKernel();
  const bool fp8_agrees = AgreesWithTwin<false>();
  const bool fp4_agrees = AgreesWithTwin<true>();
  const bool disagrees = __syncthreads_or(!fp8_agrees || !fp4_agrees) != 0;
  if (Thread() == 0) *found = {kHasDependentLaunch, kHasScaledMma, !disagrees};
}

constexpr int kPeakChains = 8;

template <bool kScaled>
__global__ void PeakKernel(int rounds, float* sink) {
  FollowPreviousKernel();
  const auto bits = static_cast<uint32_t>(Mix(0, Thread())) & 0xBFBFBFBF;
  const uint32_t a[4] = {bits, bits ^ 0x01010101, bits ^ 0x02020202, bits ^ 0x04040404};
  float sums[kPeakChains][4] = {};
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (float(&chain)[4] : sums) {
      kScaled ? ScaledMma<false>(chain, a, a[1], a[2], 127, 127, 0) : MmaBf16(chain, a, a[1], a[2]);
    }
  }
  float total = 0;
#pragma unroll
  for (const float(&chain)[4] : sums) total += chain[0];
  sink[ThreadInGrid()] = total;
}

__global__ void StampKernel(uint64_t* nanoseconds) {
  FollowPreviousKernel();
  if (Thread() == 0) *nanoseconds = Nanoseconds();
}

}  // namespace

Instructions ProbeInstructions() {
  Memory memory(0);
  Stream stream;
  auto* found = reinterpret_cast<Instructions*>(memory.Pinned(sizeof(Instructions)));
  Launch(stream, ProbeKernel, {.threads = kLanes}, found);
  stream.Wait();
  return *found;
}

void CudaBackend::Stamp(uint64_t* nanoseconds) {
  Launch(stream(), StampKernel, {.threads = kLanes}, nanoseconds);
}

}  // namespace ringlet::kernels::cuda

namespace ringlet::kernels {

// The rounds double until they take long enough to time.
double MeasurePeakFlops(const Gpu& gpu, KernelCandidate candidate) {
  cuda::Check(cudaSetDevice(gpu.index), "open the GPU");
  const bool scaled = candidate == KernelCandidate::kBlockScaled;
  const cuda::Grid grid{.x = 2 * gpu.multiprocessors};
  cuda::Memory memory(0);
  auto* sink = reinterpret_cast<float*>(memory.OnDevice(4 * grid.x * grid.threads));
  cuda::Stream stream;
  for (int rounds = 16;; rounds *= 2) {
    const TimePoint start = Clock::now();
    Launch(stream, scaled ? cuda::PeakKernel<true> : cuda::PeakKernel<false>, grid, rounds, sink);
    stream.Wait();
    const double seconds = SecondsSince(start);
    if (seconds < 0.05) continue;
    const int64_t mmas = grid.x * grid.threads / cuda::kLanes * rounds * cuda::kPeakChains;
    return static_cast<double>(mmas) * 2 * 16 * 8 * (scaled ? 32 : 16) / seconds;
  }
}

}  // namespace ringlet::kernels
