#pragma once

#include "kernels/cuda/scaled_mma.cuh"

// The two ways in which the tuned GEMMs use the tensor cores. The weights are the 16-row operand.
// Of each group of 32 inputs, a lane has the eight from 8 * (Lane() % 4) on, on both sides.
//
//   kScaleRows, ScaleRow(i)   the rows of a panel whose E8M0 scales a lane needs
//   FromE4m3, FromE2m1        an Operand, from the codes of rows Lane() / 4 and Lane() / 4 + 8
//   Multiply                  one MMA, on the first or second `part` of 16 bytes of inputs
namespace ringlet::kernels::cuda {

// Weights are widened in registers, with no rounding. A part is half of a group.
struct Bf16Math {
  static constexpr bool kScaled = false;
  static constexpr int kScaleRows = 2;
  __device__ static int ScaleRow(int i) { return Lane() / 4 + 8 * i; }

  struct Operand {
    uint32_t parts[2][4];
  };

  __device__ static Operand FromBf16(uint4 upper, uint4 lower) {
    return {{{upper.x, lower.x, upper.y, lower.y}, {upper.z, lower.z, upper.w, lower.w}}};
  }
  __device__ static Operand FromE4m3(const uint2 (&codes)[2], uint32_t scale) {
    return FromBf16(Scaled(WidenE4m3(codes[0]), E8m0Pair(scale)),
                    Scaled(WidenE4m3(codes[1]), E8m0Pair(scale)));
  }
  __device__ static Operand FromE2m1(const uint32_t (&codes)[2], const uint32_t (&scales)[2]) {
    return FromBf16(Scaled(WidenE2m1(codes[0]), E8m0Pair(scales[0])),
                    Scaled(WidenE2m1(codes[1]), E8m0Pair(scales[1])));
  }

  __device__ static void Multiply(float (&sums)[4], const Operand& weights, uint4 inputs, int part,
                                  uint32_t /*scales*/, int /*byte*/) {
    MmaBf16(sums, weights.parts[part], part == 0 ? inputs.x : inputs.z,
            part == 0 ? inputs.y : inputs.w);
  }
};

// Weights go in as they are stored, and inputs as E4M3 with a scale for each group. A part is a
// whole group, with a lane's even inputs before its odd ones: the order in which FP4 unpacks.
struct ScaledMath {
  static constexpr bool kScaled = true;
  static constexpr int kScaleRows = 1;
  __device__ static int ScaleRow(int) { return Lane() / 4 + 8 * (Lane() % 2); }

  template <bool kFp4>
  struct Operand {
    uint32_t codes[4];
    uint32_t scale;
  };

  __device__ static Operand<false> FromE4m3(const uint2 (&codes)[2], uint32_t scale) {
    const auto every_other = [&](int row, uint32_t selector) {
      return Permute(codes[row].x, codes[row].y, selector);
    };
    return {{every_other(0, 0x6420), every_other(1, 0x6420), every_other(0, 0x7531),
             every_other(1, 0x7531)},
            scale};
  }
  __device__ static Operand<true> FromE2m1(const uint32_t (&codes)[2],
                                           const uint32_t (&scales)[1]) {
    constexpr uint32_t kMiddle = 0x3C3C3C3C;
    return {{codes[0] << 2 & kMiddle, codes[1] << 2 & kMiddle, codes[0] >> 2 & kMiddle,
             codes[1] >> 2 & kMiddle},
            scales[0]};
  }

  template <bool kFp4>
  __device__ static void Multiply(float (&sums)[4], const Operand<kFp4>& weights, uint4 inputs,
                                  int part, uint32_t scales, int byte) {
    ScaledMma<kFp4>(sums, weights.codes, part == 0 ? inputs.x : inputs.z,
                    part == 0 ? inputs.y : inputs.w, weights.scale, scales, byte);
  }

  // The whole warp calls it, with a group in each four lanes. Returns the least E8M0 scale that
  // brings the group within E4M3's range, and divides the values by it.
  __device__ static uint32_t ScaleDown(Eight& values) {
    uint32_t largest = 0;
#pragma unroll
    for (const float value : values.of) largest = Max(largest, quant::MagnitudeBits(value));
    largest = WarpReduce<4>(largest, Larger());
    if (largest >= 0x7F800000) return quant::kE8m0Nan;
    const uint32_t scale = Max((largest + 0x1FFFFF) >> 23, 9) - 8;  // 448 is 1.75 * 2^8.
#pragma unroll
    for (float& value : values.of) value *= FromBits((254 - scale) << 23);
    return scale;
  }

  // Rounds scaled values to a part, and leaves in them what that loses.
  __device__ static uint2 TakeTerm(Eight& values) {
    float(&of)[8] = values.of;
    const uint2 codes = {PackE4m3(of[0], of[2]) | PackE4m3(of[4], of[6]) << 16,
                         PackE4m3(of[1], of[3]) | PackE4m3(of[5], of[7]) << 16};
    const Eight taken = Eight::FromBf16(WidenE4m3(codes));
#pragma unroll
    for (int i = 0; i < 8; ++i) of[i] -= taken.of[i % 2 * 4 + i / 2];
    return codes;
  }
};

}  // namespace ringlet::kernels::cuda
