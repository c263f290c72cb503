#pragma once

#include "kernels/cuda/eights.cuh"

// The block-scaled MMA of sm_12x, and its software twin for every other GPU.
namespace ringlet::kernels::cuda {

// What ScaledMmaInstruction adds to c, from two BF16 MMAs. Inlined, it would swamp its kernels.
template <bool kFp4>
__attribute__((noinline)) __device__ float4 ScaledProductInSoftware(uint4 a, uint2 b,
                                                                    uint32_t scale_a,
                                                                    uint32_t scale_b) {
  // With its sign moved up, an E2M1 code is the E4M3 code of 1/64 of its value.
  const auto as_e4m3 = [](uint32_t codes) {
    return kFp4 ? (codes << 2 & 0x80808080) | (codes & 0x1C1C1C1C) : codes;
  };
  const uint4 upper = WidenE4m3({as_e4m3(a.x), as_e4m3(a.z)});
  const uint4 lower = WidenE4m3({as_e4m3(a.y), as_e4m3(a.w)});
  const uint4 column = WidenE4m3(b);
  float c[4] = {};
  MmaBf16(c, {upper.x, lower.x, upper.y, lower.y}, column.x, column.y);
  MmaBf16(c, {upper.z, lower.z, upper.w, lower.w}, column.z, column.w);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint32_t of_row = __shfl_sync(kAllLanes, scale_a, Lane() / 4 * 4 + i / 2);
    const uint32_t of_column = __shfl_sync(kAllLanes, scale_b, (Lane() % 4 * 2 + i % 2) * 4);
    c[i] = c[i] * (kFp4 ? 64.0F : 1.0F) * FromE8m0(of_row & 0xFF) * FromE8m0(of_column & 0xFF);
  }
  return {c[0], c[1], c[2], c[3]};
}

// As ScaledMmaInstruction.
template <bool kFp4, bool kInHardware = kHasScaledMma>
__device__ void ScaledMma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                          uint32_t scale_a, uint32_t scales_b, int byte) {
  if constexpr (kInHardware) {
    ScaledMmaInstruction<kFp4>(c, a, b0, b1, scale_a, scales_b, byte);
  } else {
    const float4 product = ScaledProductInSoftware<kFp4>({a[0], a[1], a[2], a[3]}, {b0, b1},
                                                         scale_a, scales_b >> 8 * byte);
    c[0] += product.x;
    c[1] += product.y;
    c[2] += product.z;
    c[3] += product.w;
  }
}

}  // namespace ringlet::kernels::cuda
