// Compiled with I8MM and BF16, and reached only after SupportedSimd has found them.
#if defined(__aarch64__)

#include "kernels/cpu/neon_bytes.h"

namespace ringlet::kernels {
namespace simd {
namespace {

using V = NeonVector<struct Local>;

// One instruction takes two rows against two outputs. The sums are exact, so a single row can go
// through dot products and have the same bits.
template <int64_t kGroup>
struct Fp4Tiles : DotProductTiles<V, kGroup> {
  using Base = DotProductTiles<V, kGroup>;
  using Group = ByteGroup;
  using Base::EightInputs, Base::kCodeBytes, Base::ScaleInto, Base::Unpack;

  template <int kRows, int>
  static void Add(const Tile<Group>& given) {
    if (kRows == 1) return Base::template Add<1, 1>(given);
    constexpr int kPairs = (kRows + 1) / 2;
    const Tile<Group> tile = given;
    for (int64_t g = 0; g < tile.groups; ++g) {
      const Group* groups = tile.inputs + g * tile.rows;
      int32x4_t sums[kPairs][kQuarters][2] = {};
#pragma GCC unroll 1
      for (int line = 0; line < kGroup / 8; ++line) {
#pragma GCC unroll 4
        for (int q = 0; q < kQuarters; ++q) {
          const int8x16x2_t weights = Unpack(tile.codes + g * kCodeBytes + line * kLineBytes, q);
          const int32x4x2_t outputs =
              vzipq_s32(vreinterpretq_s32_s8(weights.val[0]), vreinterpretq_s32_s8(weights.val[1]));
#pragma GCC unroll 4
          for (int i = 0; i < 2 * kPairs; ++i) {
            const int pair = i / 2;
            const int8x16_t inputs =
                vcombine_s8(EightInputs(groups[2 * pair], line),
                            EightInputs(groups[Least(2 * pair + 1, kRows - 1)], line));
            int32x4_t& sum = sums[pair][q][i % 2];
            sum = vmmlaq_s32(sum, inputs, vreinterpretq_s8_s32(outputs.val[i % 2]));
          }
        }
      }
#pragma GCC unroll 16
      for (int s = 0; s < kRows * kQuarters; ++s) {
        const int r = s / kQuarters;
        const auto half = r % 2 == 0 ? Upper : Lower;
        const auto& squares = sums[r / 2][s % kQuarters];
        ScaleInto(tile, g, r, s % kQuarters, vcombine_s32(half(squares[0]), half(squares[1])));
      }
    }
  }

  // The rows of a square of sums.
  static int32x2_t Upper(int32x4_t square) { return vget_low_s32(square); }
  static int32x2_t Lower(int32x4_t square) { return vget_high_s32(square); }
};

struct Fp8Tiles {
  using Group = Bf16Group;
  static constexpr int64_t kCodeBytes = quant::kMxGroup * kPanelRows;
  static constexpr int kMostRows = 5;
  static constexpr int PanelsFor(int rows) { return rows <= 2 ? 2 : 1; }

  static void Round(const float* x, Group& to) {
#pragma GCC unroll 4
    for (int i = 0; i < quant::kMxGroup; i += V::kLanes) V::Load(x + i).StoreBf16(to.parts + i / 2);
  }

  // Eight outputs of a pair of inputs. A normal code only moves its bits; the rest are looked up.
  [[gnu::always_inline]] static uint8x16x2_t Widen(uint8x16_t codes) {
    constexpr uint8_t kHalfOfBias = (127 - 7 - 8) / 2;
    const uint8x16_t size = codes & 127;
    const uint8x16_t low = vqtbx1q_u8(size << 4, vld1q_u8(kE4m3AsBf16.low), size);
    const uint8x16_t high = vqtbx1q_u8((size >> 4) + kHalfOfBias, vld1q_u8(kE4m3AsBf16.high), size);
    return vzipq_u8(low, vbslq_u8(vdupq_n_u8(128), codes, high));
  }

  template <int kRows, int kPanels>
  static void Add(const Tile<Group>& given) {
    constexpr int kColumns = kPanels * kQuarters;
    const Tile<Group> tile = given;
    for (int64_t g = 0, scale = 0; g < tile.groups; ++scale) {
      float32x4_t sums[kRows][kColumns] = {};
      for (const int64_t end = Least(tile.groups, g + tile.groups_per_scale); g < end; ++g) {
        const int64_t ahead = Ahead(kPanels, tile.stride, tile.panel_left - g * kCodeBytes);
#pragma GCC unroll 1
        for (int pair = 0; pair < quant::kMxGroup / 2; ++pair) {
#pragma GCC unroll 4
          for (int c = 0; c < kColumns; c += 2) {
            const std::byte* codes =
                tile.codes + c / kQuarters * tile.stride + g * kCodeBytes + 2 * pair * kPanelRows;
            if (c % kQuarters == 0) Prefetch(codes + ahead);
            const uint8x16x2_t weights = Widen(V::LoadBytes(codes, c % kQuarters / 2));
#pragma GCC unroll 16
            for (int i = 0; i < 2 * kRows; ++i) {
              const uint32x4_t inputs = vdupq_n_u32(tile.inputs[g * tile.rows + i / 2].parts[pair]);
              float32x4_t& sum = sums[i / 2][c + i % 2];
              sum = vbfdotq_f32(sum, vreinterpretq_bf16_u8(weights.val[i % 2]),
                                vreinterpretq_bf16_u32(inputs));
            }
          }
        }
      }
#pragma GCC unroll 32
      for (int s = 0; s < kRows * kColumns; ++s) {
        const int c = s % kColumns;
        float* total = tile.block + s / kColumns * kBlockOutputs + 4 * c;
        const float32x4_t factor =
            vld1q_f32(&tile.scales[c / kQuarters].of[scale][c % kQuarters * 4]);
        vst1q_f32(total, vfmaq_f32(vld1q_f32(total), factor, sums[s / kColumns][c]));
      }
    }
  }
};

}  // namespace
}  // namespace simd

constinit const Fp4Gemms kI8mmFp4 = simd::MakeFp4Gemms<simd::V, simd::Fp4Tiles>();
constinit const RoundedGemm kBfdotFp8 = simd::MakeRoundedGemm<simd::V, simd::Fp8Tiles>();

}  // namespace ringlet::kernels

#endif
