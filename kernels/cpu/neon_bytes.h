#pragma once

#include "kernels/cpu/neon_vector.h"

// The FP4 GEMM of NEON with dot products, on which that of I8MM builds. A panel's sums for a
// row are four registers, its quarters.
namespace ringlet::kernels::simd {

inline constexpr int kQuarters = 4;

template <class V, int64_t kGroup>
struct DotProductTiles {
  using Group = ByteGroup;
  static constexpr int64_t kInputs = kGroup;
  static constexpr int64_t kCodeBytes = kInputs * kPanelRows / 2;
  static constexpr int kMostRows = 4;
  static constexpr int PanelsFor(int) { return 1; }

  static void Round(const float* x, Group& to) {
    uint32x4_t largest = {};  // As integers, so that NaN wins.
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) largest = vmaxq_u32(largest, V::LoadWords(x, i) & 0x7FFFFFFF);
    const auto found = __builtin_bit_cast(float, vmaxvq_u32(largest));
    const float size = found < kLeastGroupSize ? kLeastGroupSize : found;
    to.scale = size * (0.5F / 127);
    to.start = 0;
    const auto whole = [&](int i) {
      return vmovn_s32(vcvtnq_s32_f32(vld1q_f32(x + i) * (127 / size)));
    };
#pragma GCC unroll 4
    for (int i = 0; i < quant::kMxGroup; i += 8) {
      const int8x8_t bytes = vmovn_s16(vcombine_s16(whole(i), whole(i + 4)));
      vst1_s32(to.words + i / 4,
               vreinterpret_s32_s8(vtbl1_s8(bytes, int8x8_t{0, 2, 4, 6, 1, 3, 5, 7})));
    }
  }

  // Of four outputs, twice the weights of four even inputs and of the four odd ones.
  [[gnu::always_inline]] static int8x16x2_t Unpack(const std::byte* line, int quarter) {
    if (quarter == 0) Prefetch(line + Ahead(1));
    const int8x16_t table = vld1q_s8(kTwiceE2m1);
    const uint8x16_t pairs = V::LoadBytes(line, quarter);
    return {vqtbl1q_s8(table, pairs & 15), vqtbl1q_s8(table, pairs >> 4)};
  }

  [[gnu::always_inline]] static int8x8_t EightInputs(const Group& group, int line) {
    return vreinterpret_s8_s32(vld1_s32(group.words + 2 * line));
  }

  [[gnu::always_inline]] static void ScaleInto(const Tile<Group>& tile, int64_t g, int row,
                                               int quarter, int32x4_t sums) {
    const float32x4_t scale =
        vld1q_f32(&tile.scales->of[g][4 * quarter]) * tile.inputs[g * tile.rows + row].scale;
    float* total = tile.block + row * kBlockOutputs + 4 * quarter;
    vst1q_f32(total, vfmaq_f32(vld1q_f32(total), scale, vcvtq_f32_s32(sums)));
  }

  template <int kRows, int>
  static void Add(const Tile<Group>& given) {
    const Tile<Group> tile = given;
    for (int64_t g = 0; g < tile.groups; ++g) {
      int32x4_t sums[kRows][kQuarters] = {};
#pragma GCC unroll 1
      for (int line = 0; line < kInputs / 8; ++line) {
#pragma GCC unroll 4
        for (int q = 0; q < kQuarters; ++q) {
          const int8x16x2_t weights = Unpack(tile.codes + g * kCodeBytes + line * kLineBytes, q);
#pragma GCC unroll 4
          for (int r = 0; r < kRows; ++r) {
            const int8x8_t inputs = EightInputs(tile.inputs[g * tile.rows + r], line);
            sums[r][q] = vdotq_lane_s32(sums[r][q], weights.val[0], inputs, 0);
            sums[r][q] = vdotq_lane_s32(sums[r][q], weights.val[1], inputs, 1);
          }
        }
      }
#pragma GCC unroll 16
      for (int s = 0; s < kRows * kQuarters; ++s)
        ScaleInto(tile, g, s / kQuarters, s % kQuarters, sums[s / kQuarters][s % kQuarters]);
    }
  }
};

}  // namespace ringlet::kernels::simd
