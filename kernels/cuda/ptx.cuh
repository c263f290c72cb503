#pragma once

// All that is not plain C++: each PTX instruction in a named wrapper, and the launch. Any other
// compiler than nvcc must be given twins of these, as tests/simt/twins.h does.
#ifdef __CUDACC__

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "quant/small_floats.h"

namespace ringlet::kernels::cuda {

// What the machine code at hand has. The host asks a kernel: see instructions.cu.
#if __CUDA_ARCH__ >= 900
inline constexpr bool kHasDependentLaunch = true;
#else
inline constexpr bool kHasDependentLaunch = false;
#endif
#if defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && __CUDA_ARCH__ / 100 == 12
inline constexpr bool kHasScaledMma = true;
#else
inline constexpr bool kHasScaledMma = false;
#endif

// A kernel that starts `early` may run beside the one before it, until FollowPreviousKernel.
template <class... Parameters>
cudaError_t StartKernel(void (*kernel)(Parameters...), dim3 grid, int threads, int shared_bytes,
                        cudaStream_t stream, bool early, Parameters... arguments) {
  void* addresses[] = {&arguments...};
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid,   dim3(threads), static_cast<size_t>(shared_bytes),
                                  stream, &attribute,    early ? 1U : 0U};
  return cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel), addresses);
}

// Waits until the kernel before has ended, and lets the next start. Every thread of every kernel
// calls it, before it writes anything or reads anything but weights.
__device__ inline void FollowPreviousKernel() {
  if constexpr (kHasDependentLaunch)
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
}

__device__ inline std::byte* DynamicSharedMemory() {
  extern __shared__ uint4 dynamic_shared_memory[];
  return reinterpret_cast<std::byte*>(dynamic_shared_memory);
}

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Each nibble of `selector` picks one of the eight bytes. With its top bit set, it takes only that
// byte's sign, eight times.
__device__ inline uint32_t Permute(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selector));
  return bytes;
}

// To within one unit in the last place. A division makes a call for its rare cases.
__device__ inline float Reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// Two E4M3 codes, the first in the low byte. It clamps, and rounds to nearest, ties to even.
__device__ inline uint32_t PackE4m3(float first, float second) {
#if __CUDA_ARCH__ >= 890
  uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
  return pair;
#else
  return quant::FloatToE4m3(first) | quant::FloatToE4m3(second) << 8;
#endif
}

// ---- Pairs of 16-bit floats, the first in the low half. All round to nearest, ties to even. ----

__device__ inline uint32_t PackBf16(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ inline uint32_t PackF16(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ inline float WidenF16(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// a * b + c, rounded once. Subnormals count.
__device__ inline uint32_t FmaBf16(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t pair;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

__device__ inline uint32_t FmaF16(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t pair;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

// ---- Tensor cores. The whole warp takes part. ----

// c [16, 8] += a [16, 16] * b [16, 8]. With g = lane / 4 and t = 2 * (lane % 4), a lane has:
//   a[0..3]  pairs that start at (g, t), (g + 8, t), (g, t + 8) and (g + 8, t + 8)
//   b0, b1   rows t, t + 1 and rows t + 8, t + 9 of column g
//   c[0..3]  (g, t), (g, t + 1), (g + 8, t) and (g + 8, t + 1)
__device__ inline void MmaBf16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ inline void MmaF16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Only where kHasScaledMma. c [16, 8] += a [16, 32] * b [32, 8], with a byte for each value. b is
// E4M3, and so is a, unless `kFp4`: then it has E2M1 in bits 5 to 2. With t = 4 * (lane % 4):
//   a[0..3]   fours that start at (g, t), (g + 8, t), (g, t + 16) and (g + 8, t + 16)
//   b0, b1    four rows of column g, from t and from t + 16
//   scale_a   in its low byte, E8M0 for row g + 8 * (lane % 2)
//   scales_b  in byte `byte`, which is a constant, E8M0 for column g
template <bool kFp4>
__device__ void ScaledMmaInstruction(float (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                     uint32_t b1, uint32_t scale_a, uint32_t scales_b, int byte) {
#define RINGLET_SCALED_MMA(type)                                                                   \
  asm volatile(                                                                                    \
      "mma.sync.aligned.kind::mxf8f6f4.block_scale.scale_vec::1X.m16n8k32.row.col.f32." type       \
      ".e4m3.f32.ue8m0 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}, "           \
      "{%10}, {0, 0}, {%11}, {%12, 0};"                                                            \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "r"(scale_a), "r"(scales_b), \
        "h"(static_cast<uint16_t>(byte)))
  if constexpr (kFp4) {
    RINGLET_SCALED_MMA("e2m1");
  } else {
    RINGLET_SCALED_MMA("e4m3");
  }
#undef RINGLET_SCALED_MMA
}

// Four 8 by 8 matrices of 16-bit values from shared memory. Lane 8 * i + j names row j of matrix i,
// 16 aligned bytes. Of each matrix, a lane gets the pair that starts at (g, t).
__device__ inline void LoadMatrices(uint32_t (&pairs)[4], const uint16_t* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
               : "r"(SharedAddress(row))
               : "memory");
}

// The same, but a lane gets (t, g) and (t + 1, g).
__device__ inline void LoadMatricesTransposed(uint32_t (&pairs)[4], const uint16_t* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
               : "r"(SharedAddress(row))
               : "memory");
}

// ---- Asynchronous copies ----

// 16 aligned bytes, bypassing L1.
__device__ inline void CopyAsync(void* shared, const void* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(SharedAddress(shared)),
               "l"(__cvta_generic_to_global(global))
               : "memory");
}

// 4 or 16 aligned bytes, under a predicate, where an `if` might become a branch.
template <int kBytes>
__device__ void CopyAsyncIf(bool wanted, void* shared, const void* global) {
  if constexpr (kBytes == 16) {
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }" ::
            "r"(SharedAddress(shared)),
        "l"(__cvta_generic_to_global(global)), "r"(uint32_t{wanted})
        : "memory");
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], 4; }" ::"r"(
            SharedAddress(shared)),
        "l"(__cvta_generic_to_global(global)), "r"(uint32_t{wanted})
        : "memory");
  }
}

// Ends a batch of this thread's copies, which may be empty.
__device__ inline void CommitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's batches but the last kPending.
template <int kPending>
__device__ inline void AwaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

__device__ inline void Prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(global)));
}

// Both are multiples of 16. Before Hopper it does nothing.
__device__ inline void PrefetchRun([[maybe_unused]] const void* global,
                                   [[maybe_unused]] uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(global)),
               "r"(bytes));
#endif
}

// ---- Words that the host, a NIC or another process reads or writes ----

__device__ inline uint64_t LoadAcquire(const uint64_t* word) {
  uint64_t value;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

__device__ inline void StoreRelease(uint64_t* word, uint64_t value) {
  asm volatile("st.release.sys.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

__device__ inline uint64_t Nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__device__ inline void Pause() { asm volatile("nanosleep.u32 100;"); }

}  // namespace ringlet::kernels::cuda

#endif
