#pragma once

#include "kernels/cpu/panels.h"

// Simd::multiply over a vector type V; see simd_loops.h.
namespace ringlet::kernels::simd {

// Weights stream from memory once a step. They are prefetched into the second-level cache, since
// panels would share the sets of the first.
[[gnu::always_inline]] inline void Prefetch(const void* line) { __builtin_prefetch(line, 0, 2); }

// How far ahead, when `panels` are read side by side and `left` bytes of each remain. Near their
// end, that is in the panels that come next.
[[gnu::always_inline]] constexpr int64_t Ahead(int64_t panels, int64_t stride = 0,
                                               int64_t left = 0) {
  const int64_t distance = panels == 1 ? 8192 : 4096;
  return distance + (distance < left ? 0 : (panels - 1) * stride);
}

template <class V, DType kType>
[[gnu::always_inline]] inline void LoadPanelColumn(const std::byte* column, V& low, V& high) {
  if constexpr (kType == DType::kBf16) {
    V::LoadBf16Pairs(column, low, high);
  } else if constexpr (kType == DType::kF16) {
    low = V::LoadF16(column);
    high = V::LoadF16(column + 16);
  } else {
    low = V::Load(column);
    high = V::Load(column + 32);
  }
}

// kRows rows against kPanels panels, with all 2 * kRows * kPanels sums in registers.
template <class V, DType kType, int kRows, int kPanels>
void MultiplyTile(const float* const* x, const std::byte* panel, const Panels& panels,
                  float* block) {
  const int64_t stride = panels.stride;
  const int64_t pitch = panels.pitch;
  const int64_t size_k = panels.size_k;
  V sums[kRows][kPanels][2] = {};
  const float* rows[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) rows[r] = x[r];

#pragma GCC unroll 2
  for (int64_t k = 0; k < size_k; ++k) {
    const int64_t ahead = Ahead(kPanels, stride, stride - k * pitch);
#pragma GCC unroll 8
    for (int p = 0; p < kPanels; ++p) {
      const std::byte* column = panel + p * stride + k * pitch;
      Prefetch(column + ahead);
      V low;
      V high;
      LoadPanelColumn<V, kType>(column, low, high);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const V input = V::Splat(rows[r][k]);
        sums[r][p][0] = Fma(input, low, sums[r][p][0]);
        sums[r][p][1] = Fma(input, high, sums[r][p][1]);
      }
    }
  }

#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int p = 0; p < kPanels; ++p) {
      sums[r][p][0].Store(block + r * kBlockOutputs + p * kPanelRows);
      sums[r][p][1].Store(block + r * kBlockOutputs + p * kPanelRows + V::kLanes);
    }
  }
}

// Takes kPanels at a time, and what is left over in narrower tiles.
template <class V, DType kType, int kRows, int kPanels>
void MultiplyRows(const float* const* x, Panels panels, float* block) {
  for (; panels.count >= kPanels; panels.count -= kPanels) {
    MultiplyTile<V, kType, kRows, kPanels>(x, panels.data, panels, block);
    panels.data += kPanels * panels.stride;
    block += kPanels * kPanelRows;
  }
  if constexpr (kPanels > 1) MultiplyRows<V, kType, kRows, kPanels / 2>(x, panels, block);
}

// Calls body(first, height) for tiles of up to six rows. They are of even height, since a short one
// cannot keep the multipliers busy.
template <class Body>
[[gnu::always_inline]] inline void ForTiles(int64_t rows, const Body& body) {
  for (int64_t done = 0, tiles = (rows + 5) / 6; tiles > 0; --tiles) {
    const int64_t height = (rows - done) / tiles;
    body(done, height);
    done += height;
  }
}

template <class V, DType kType>
void MultiplyBlock(const float* const* x, int64_t rows, const Panels& panels, float* block) {
  // Few rows take several panels at once, to have enough independent sums and memory streams.
  if (rows == 1) return MultiplyRows<V, kType, 1, 4>(x, panels, block);
  if (rows == 2) return MultiplyRows<V, kType, 2, 2>(x, panels, block);

  constexpr decltype(&MultiplyTile<V, kType, 1, 1>) kTiles[] = {
      MultiplyTile<V, kType, 3, 1>, MultiplyTile<V, kType, 4, 1>, MultiplyTile<V, kType, 5, 1>,
      MultiplyTile<V, kType, 6, 1>};
  for (int64_t p = 0; p < panels.count; ++p) {
    ForTiles(rows, [&](int64_t first, int64_t height) {
      kTiles[height - 3](x + first, panels.data + p * panels.stride, panels,
                         block + first * kBlockOutputs + p * kPanelRows);
    });
  }
}

template <class V>
void Multiply(const float* const* x, int64_t rows, const Panels& panels, float* block) {
  switch (panels.dtype) {
    case DType::kBf16:
      return MultiplyBlock<V, DType::kBf16>(x, rows, panels, block);
    case DType::kF16:
      return MultiplyBlock<V, DType::kF16>(x, rows, panels, block);
    case DType::kF32:
      return MultiplyBlock<V, DType::kF32>(x, rows, panels, block);
  }
}

}  // namespace ringlet::kernels::simd
