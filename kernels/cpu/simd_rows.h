#pragma once

#include "kernels/cpu/simd.h"
#include "kernels/cpu/simd_lanes.h"
#include "quant/small_floats.h"

// Simd::dots and Simd::unpack over a vector type V; see simd_loops.h.
namespace ringlet::kernels::simd {

// kRows rows of `a` against up to four of `b`.
template <class V, int kRows>
void DotTile(const float* a, int64_t a_pitch, FloatRows b, int64_t size_k, float* y,
             int64_t pitch) {
  const float* others[4];
#pragma GCC unroll 4
  for (int j = 0; j < 4; ++j) others[j] = b.data + Least(j, b.count - 1) * b.pitch;
  V sums[kRows][4] = {};
  ForLanes<V>(size_k, [&](auto at) __attribute__((always_inline)) {
    V rows[kRows];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) rows[i] = at.Load(a + i * a_pitch);
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      const V other = at.Load(others[j]);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) sums[i][j] = Fma(rows[i], other, sums[i][j]);
    }
  });
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
    float totals[4];
    V::StoreSums(sums[i], b.count >= 4 ? y + i * pitch : totals);
    for (int j = 0; b.count < 4 && j < b.count; ++j) y[i * pitch + j] = totals[j];
  }
}

template <class V>
void Dots(FloatRows a, FloatRows b, int64_t size_k, float* y, int64_t pitch) {
  constexpr decltype(&DotTile<V, 1>) kTiles[] = {DotTile<V, 1>, DotTile<V, 2>, DotTile<V, 3>};
  for (int64_t j = 0; j < b.count; j += 4) {
    for (int64_t i = 0; i < a.count; i += 3) {
      kTiles[Least(3, a.count - i) - 1](a.data + i * a.pitch, a.pitch,
                                        {b.data + j * b.pitch, b.count - j, b.pitch}, size_k,
                                        y + i * pitch + j, pitch);
    }
  }
}

template <class V>
void Unpack(const quant::RowFormat& format, const std::byte* row, float* y) {
  constexpr int64_t kStep = 2 * V::kLanes;
  const int64_t coded = format.coded;
  const int64_t block = format.block;
  const bool ragged = coded % kStep != 0 || block % kStep != 0;
  if (ragged || format.dtype == DType::kF16) return quant::UnpackRow(format, row, y);

  static_assert(static_cast<int>(quant::RowCode::kCount) == 3, "send a new code to UnpackRow");
  const bool fp8 = format.code == quant::RowFormat::Code::kE4m3;
  const float* values =
      format.code == quant::RowFormat::Code::kFineE2m1 ? quant::kE4m3.of : quant::kE8m0.of;
  const auto* scales = reinterpret_cast<const uint8_t*>(row) + (fp8 ? coded : coded / 2);
  for (int64_t first = 0; first < coded; first += block) {
    const V scale = V::Splat(values[*scales++] * (fp8 ? 0x1p8F : 1));
    for (int64_t i = first; i < Least(coded, first + block); i += kStep) {
      V low;
      V high;
      if (fp8) {
        V::LoadE4m3(row + i, low, high);
      } else {
        low = V::LoadE2m1(row + i / 2);
        high = V::LoadE2m1(row + (i + V::kLanes) / 2);
      }
      (low * scale).Store(y + i);
      (high * scale).Store(y + i + V::kLanes);
    }
  }

  const int64_t plain = format.width - coded;
  if (format.dtype == DType::kF32) {
    __builtin_memcpy(y + coded, scales, plain * sizeof(float));
    return;
  }
  int64_t i = 0;
  for (; i + V::kLanes <= plain; i += V::kLanes) V::LoadBf16(scales + 2 * i).Store(y + coded + i);
  for (; i < plain; ++i) {
    y[coded + i] = LoadElement(DType::kBf16, reinterpret_cast<const std::byte*>(scales), i);
  }
}

}  // namespace ringlet::kernels::simd
