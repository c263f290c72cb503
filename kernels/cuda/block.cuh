#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/units.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/stream.h"

// Launches, and what the threads of a block do together.
//
// So that tests can run the kernels on a CPU, blocks are one row of whole warps, all shared memory
// is dynamic, a warp's lanes all take part in its shuffles, and no block waits for another.
// Every kernel calls FollowPreviousKernel.
namespace ringlet::kernels::cuda {

inline constexpr int kLanes = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

// The least that any supported GPU gives a block.
inline constexpr int kMaxSharedBytes = 99 * kKiB;
// At the start of every block's shared memory, for BlockReduce.
inline constexpr int kReductionBytes = 8 * kLanes;

// For a block of 256 threads that has an SM to itself. It leaves room for one of the all-reduce.
inline constexpr int kRoomyRegisters = 224;

struct Grid {
  int64_t x = 1;
  int64_t y = 1;  // Up to 65,535, as is z.
  int64_t z = 1;
  int threads = 256;
  int64_t shared_bytes = 0;
};

// For a block that works along `width` values.
inline int ThreadsFor(int64_t width) {
  return static_cast<int>(std::clamp<int64_t>(RoundUp(width / 4, kLanes), kLanes, 512));
}

// An empty grid launches nothing.
template <class... Parameters>
void Launch(Stream& stream, void (*kernel)(Parameters...), const Grid& grid,
            std::type_identity_t<Parameters>... arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  const auto shared_bytes = static_cast<int>(kReductionBytes + grid.shared_bytes);
  if (shared_bytes > 48 * kKiB) {
    Check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                               cudaFuncAttributeMaxDynamicSharedMemorySize, kMaxSharedBytes),
          "raise a kernel's shared memory");
  }
  stream.Launched(StartKernel(kernel, dim3(grid.x, grid.y, grid.z), grid.threads, shared_bytes,
                              stream.get(), stream.starts_early(), arguments...));
}

// How many ways to split the sums of `blocks` blocks (split-K), so as to have about `wanted`. It
// does not depend on the GPU, since ranks must get the same bits.
inline int SplitsFor(int64_t blocks, int64_t wanted, int64_t most) {
  return static_cast<int>(
      std::max<int64_t>(1, std::min(most, wanted / std::max<int64_t>(blocks, 1))));
}

// By value, unlike the standard ones, so that they take constants that have no address on the
// device.
template <class T>
constexpr T Min(T a, std::type_identity_t<T> b) {
  return b < a ? b : a;
}
template <class T>
constexpr T Max(T a, std::type_identity_t<T> b) {
  return a < b ? b : a;
}

__device__ inline int Thread() { return static_cast<int>(threadIdx.x); }
__device__ inline int Threads() { return static_cast<int>(blockDim.x); }
__device__ inline int Lane() { return Thread() % kLanes; }
__device__ inline int Warp() { return Thread() / kLanes; }
__device__ inline int Warps() { return Threads() / kLanes; }
__device__ inline int64_t ThreadInGrid() { return int64_t{blockIdx.x} * Threads() + Thread(); }

// Grid::shared_bytes, aligned to 16.
template <class T>
__device__ T* Shared() {
  return reinterpret_cast<T*>(DynamicSharedMemory() + kReductionBytes);
}

struct Plus {
  template <class T>
  constexpr T operator()(T a, T b) const {
    return a + b;
  }
};
struct Larger {
  template <class T>
  constexpr T operator()(T a, T b) const {
    return Max(a, b);
  }
};

// Over each run of kWidth lanes, which all get the result.
template <int kWidth = kLanes, class T, class Operation>
__device__ T WarpReduce(T value, Operation operation) {
  for (int distance = kWidth / 2; distance > 0; distance /= 2) {
    value = operation(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// Every thread gets the result. It is a barrier too.
template <class T, class Operation>
__device__ T BlockReduce(T value, Operation operation) {
  auto* of_warp = reinterpret_cast<T*>(DynamicSharedMemory());
  value = WarpReduce(value, operation);
  if (Lane() == 0) of_warp[Warp()] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < Warps(); ++warp) value = operation(value, of_warp[warp]);
  __syncthreads();
  return value;
}

// True in the last of `blocks` blocks to call it, which then sees all that the others wrote, and
// leaves the counter at zero.
__device__ inline bool LastToArrive(unsigned* counter, unsigned blocks) {
  __threadfence();
  __syncthreads();
  const bool last = Thread() == 0 && atomicAdd(counter, 1U) == blocks - 1;
  if (last) {
    *counter = 0;
    __threadfence();
  }
  return __syncthreads_or(last) != 0;
}

// As widely as both addresses allow.
__device__ inline void CopyInBlock(std::byte* to, const std::byte* from, int64_t bytes) {
  const uintptr_t addresses = reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from);
  const auto copy = [&]<class Word>(Word, int64_t done) {
    const int64_t words = bytes / int64_t{sizeof(Word)};
    for (int64_t i = done / int64_t{sizeof(Word)} + Thread(); i < words; i += Threads())
      reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
    return words * int64_t{sizeof(Word)};
  };
  int64_t done = addresses % 16 == 0 ? copy(uint4{}, 0) : 0;
  if (addresses % 4 == 0) done = copy(uint32_t{}, done);
  copy(std::byte{}, done);
}

// The factor of an RMSNorm. Each thread reads only x[Thread() + i * Threads()].
template <class ValueOf>
__device__ float InverseRmsOf(const ValueOf& value_of, int64_t count, float epsilon) {
  float squares = 0;
  for (int64_t i = Thread(); i < count; i += Threads()) {
    const float value = value_of(i);
    squares += value * value;
  }
  return 1 / std::sqrt(BlockReduce(squares, Plus()) / static_cast<float>(count) + epsilon);
}
__device__ inline float InverseRms(const float* x, int64_t count, float epsilon) {
  return InverseRmsOf([x](int64_t i) { return x[i]; }, count, epsilon);
}

// y = RMSNorm(x) * weight, with the same share for each thread. `weight` may be null, and y may be
// x.
__device__ inline void Normalise(const float* x, const float* weight, float epsilon, int64_t count,
                                 float* y) {
  const float factor = InverseRms(x, count, epsilon);
  for (int64_t i = Thread(); i < count; i += Threads())
    y[i] = x[i] * factor * (weight == nullptr ? 1 : weight[i]);
}

}  // namespace ringlet::kernels::cuda
