#pragma once

// What a kernel's source needs to compile as plain C++: CUDA's built-in names, and a twin of each
// wrapper in kernels/cuda/ptx.cuh. The build includes it ahead of every .cu file.

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <thread>
#include <tuple>
#include <utility>

#include "core/dtype.h"
#include "core/error.h"
#include "quant/small_floats.h"
#include "tests/simt/fibers.h"
#include "tests/simt/runtime.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are CUDA's.

#undef __launch_bounds__
#undef __grid_constant__
#undef __maxnreg__
#define __maxnreg__(...)
#define __launch_bounds__(...)
#define __grid_constant__
#define threadIdx (::ringlet::simt::place.thread)
#define blockIdx (::ringlet::simt::place.block)
#define blockDim (::ringlet::simt::place.threads)
#define gridDim (::ringlet::simt::place.blocks)

inline void __syncthreads() { ringlet::simt::BlockBarrier(false); }
inline int __syncthreads_or(int vote) { return ringlet::simt::BlockBarrier(vote != 0) ? 1 : 0; }
inline void __syncwarp() { ringlet::simt::WarpBarrier(nullptr, nullptr); }
inline void __threadfence() {}
inline void __threadfence_system() {}

template <class T>
T __shfl_sync(unsigned lanes, T value, int source) {
  RINGLET_CHECK(lanes == 0xFFFFFFFF);
  struct Shuffle {
    T given;
    int source;
    T taken;
  } own{value, source % 32, value};
  ringlet::simt::WarpBarrier(
      [](std::span<void* const, 32> all) {
        for (void* lane : all) {
          auto* shuffle = static_cast<Shuffle*>(lane);
          shuffle->taken = static_cast<Shuffle*>(all[shuffle->source])->given;
        }
      },
      &own);
  return own.taken;
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int distance) {
  return __shfl_sync(lanes, value, static_cast<int>(threadIdx.x) ^ distance);
}

inline unsigned __ballot_sync(unsigned lanes, bool vote) {
  RINGLET_CHECK(lanes == 0xFFFFFFFF);
  unsigned own = vote ? 1 : 0;
  ringlet::simt::WarpBarrier(
      [](std::span<void* const, 32> all) {
        unsigned votes = 0;
        for (int lane = 0; lane < 32; ++lane) votes |= *static_cast<unsigned*>(all[lane]) << lane;
        for (void* lane : all) *static_cast<unsigned*>(lane) = votes;
      },
      &own);
  return own;
}

template <class T>
T atomicAdd(T* target, T value) {
  return std::exchange(*target, *target + value);
}
template <class T>
T __ldg(const T* source) {
  return *source;
}
template <class T>
T __ldca(const T* source) {
  return *source;
}
template <class T>
T __ldcg(const T* source) {
  return *source;
}
template <class T>
T __ldcv(const T* source) {
  return *source;
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) >> shift % 32;
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 255) * (b >> shift & 255);
  return sum;
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace ringlet::kernels::cuda {

inline constexpr bool kHasDependentLaunch = true;
inline constexpr bool kHasScaledMma = true;

template <class... Parameters>
cudaError_t StartKernel(void (*kernel)(Parameters...), dim3 grid, int threads, int shared_bytes,
                        cudaStream_t stream, bool early, Parameters... arguments) {
  static_assert(sizeof(std::tuple<Parameters...>) <= 4096 &&
                (std::is_trivially_copyable_v<Parameters> && ...));
  return simt::EnqueueKernel(
      reinterpret_cast<const void*>(kernel), [=] { kernel(arguments...); }, grid, threads,
      shared_bytes, stream, early);
}

inline void FollowPreviousKernel() { simt::FollowPreviousKernel(); }

inline uint32_t Permute(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t bytes = __byte_perm(low, high, selector);
  for (int i = 0; i < 4; ++i) {
    if ((selector >> 4 * i & 8) == 0) continue;
    bytes = (bytes >> 8 * i & 0x80) != 0 ? bytes | 0xFFU << 8 * i : bytes & ~(0xFFU << 8 * i);
  }
  return bytes;
}
inline float Reciprocal(float value) { return 1 / value; }
inline uint32_t PackE4m3(float first, float second) {
  return quant::FloatToE4m3(first) | quant::FloatToE4m3(second) << 8;
}

inline std::byte* DynamicSharedMemory() { return simt::place.shared; }

inline uint32_t PackBf16(float first, float second) {
  return FloatToBf16(first) | uint32_t{FloatToBf16(second)} << 16;
}
inline uint32_t PackF16(float first, float second) {
  return FloatToF16(first) | uint32_t{FloatToF16(second)} << 16;
}
inline float WidenF16(uint16_t bits) { return F16ToFloat(bits); }

// The product of two 16-bit floats is exact in a double, and so is the sum in every use that is
// made of it.
template <float (*kWiden)(uint16_t), uint32_t (*kPack)(float, float)>
uint32_t FmaPairs(uint32_t a, uint32_t b, uint32_t c) {
  const auto half = [&](int shift) {
    return static_cast<float>(double{kWiden(a >> shift)} * kWiden(b >> shift) + kWiden(c >> shift));
  };
  return kPack(half(0), half(16));
}
inline uint32_t FmaBf16(uint32_t a, uint32_t b, uint32_t c) {
  return FmaPairs<Bf16ToFloat, PackBf16>(a, b, c);
}
inline uint32_t FmaF16(uint32_t a, uint32_t b, uint32_t c) {
  return FmaPairs<F16ToFloat, PackF16>(a, b, c);
}

// In twins.cc.
void MmaBf16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
void MmaF16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
template <bool kFp4>
void ScaledMmaInstruction(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                          uint32_t scale_a, uint32_t scales_b, int byte);
void LoadMatrices(uint32_t (&pairs)[4], const uint16_t* row);
void LoadMatricesTransposed(uint32_t (&pairs)[4], const uint16_t* row);

inline void CopyAsync(void* shared, const void* global) { simt::CopyLater(shared, global, 16); }
template <int kBytes>
void CopyAsyncIf(bool wanted, void* shared, const void* global) {
  if (wanted) simt::CopyLater(shared, global, kBytes);
}
inline void CommitCopies() { simt::CommitCopies(); }
template <int kPending>
void AwaitCopies() {
  simt::AwaitCopies(kPending);
}
// It reads, so that ASan sees an address that is out of bounds.
inline void Prefetch(const void* global) { (void)*static_cast<const volatile char*>(global); }
inline void PrefetchRun(const void* global, uint32_t bytes) {
  RINGLET_CHECK(bytes > 0 && (reinterpret_cast<uintptr_t>(global) | bytes) % 16 == 0);
  Prefetch(global);
  Prefetch(static_cast<const char*>(global) + bytes - 1);
}

inline uint64_t LoadAcquire(const uint64_t* word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}
inline void StoreRelease(uint64_t* word, uint64_t value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}
inline uint64_t Nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
inline void Pause() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

}  // namespace ringlet::kernels::cuda
