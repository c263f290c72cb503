#pragma once

#include "kernels/cpu/simd_scaled.h"

// Simd::multiply_trellis over a vector type V; see simd_loops.h. It goes through the inputs one
// Hadamard block at a time, and unpacks that much of a panel into the first-level cache.
namespace ringlet::kernels::simd {

// Of kHadamardBlock values, in place, without the factor that would make it orthonormal.
template <class V>
void Butterflies(float* values) {
  for (int64_t i = 0; i < quant::kHadamardBlock; i += V::kLanes) {
    Floats v;
    __builtin_memcpy(&v, values + i, sizeof v);
    v = __builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6) +
        v * Floats{1, -1, 1, -1, 1, -1, 1, -1};
    v = __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5) +
        v * Floats{1, 1, -1, -1, 1, 1, -1, -1};
    v = __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3) +
        v * Floats{1, 1, 1, 1, -1, -1, -1, -1};
    __builtin_memcpy(values + i, &v, sizeof v);
  }
  for (int64_t half = V::kLanes; half < quant::kHadamardBlock; half *= 2) {
    for (int64_t first = 0; first < quant::kHadamardBlock; first += 2 * half) {
      for (float* low = values + first; low < values + first + half; low += V::kLanes) {
        const V a = V::Load(low);
        const V b = V::Load(low + half);
        (a + b).Store(low);
        (a - b).Store(low + half);
      }
    }
  }
}

// Lane l has values 32 * l to 32 * l + 31 of the tile, which go to outputs l and l + 8.
template <class V, quant::Codebook kCodebook>
void UnpackTile(const std::byte* tile, int half_bits, float (*to)[kPanelRows]) {
  using Integers = int32_t __attribute__((vector_size(32)));
  // Each word of a run, below the word that comes before it in the ring.
  Words windows[16];
  Halves stored;
  __builtin_memcpy(&stored, tile + (half_bits - 1) * sizeof stored, sizeof stored);
  Words before = __builtin_convertvector(stored, Words);
  before = __builtin_shufflevector(before, before, 7, 0, 1, 2, 3, 4, 5, 6);
  for (int j = 0; j < half_bits; ++j) {
    __builtin_memcpy(&stored, tile + j * sizeof stored, sizeof stored);
    before = windows[j] = before << 16 | __builtin_convertvector(stored, Words);
  }

#pragma GCC unroll 8
  for (uint32_t p = 0; p < 32; ++p) {
    const uint32_t last_bit = (p + 1) * half_bits / 2 - 1;
    const Words state = windows[last_bit / 16] >> (15 - last_bit % 16) & 0xFFFF;
    Floats value;
    if constexpr (kCodebook == quant::Codebook::kMul1) {
      const Words x = state * quant::kMul1Multiplier;
      const Words pairs = (x & 0x00FF00FF) + (x >> 8 & 0x00FF00FF);
      const Words sum = (pairs & 0xFFFF) + (pairs >> 16);
      value =
          __builtin_convertvector(Integers(sum), Floats) * (1774 * 0x1p-18F) - 905216 * 0x1p-18F;
    } else {
      const Words x = kCodebook == quant::Codebook::kMcg
                          ? state * quant::kMcgMultiplier
                          : state * quant::k3InstMultiplier + quant::k3InstOffset;
      // Each half becomes F32 by a signed shift, and one constant flips its bits and sets its bias.
      constexpr uint32_t kKept = 0x81FFE000;
      constexpr uint32_t kFlipped = (0x3B60 << 13) + (112 << 23);
      value = Floats((Words(Integers(x << 16) >> 3) & kKept) ^ kFlipped) +
              Floats((Words(Integers(x) >> 3) & kKept) ^ kFlipped);
    }
    // To the precision of F16. Every value is zero or within its normal range.
    const Words bits = Words(value);
    const Words rounded = (bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFFU;
    __builtin_memcpy(&to[p / 8 * 2 + p % 2 + p / 2 % 2 * 8][p / 4 % 2 * 8], &rounded,
                     sizeof rounded);
  }
}

template <class V>
void MultiplyTrellis(const float* const* x, int64_t rows, const PackedPanels& panels,
                     float* block) {
  const int half_bits = panels.format.half_bits;
  const quant::Codebook codebook = panels.format.codebook;
  const auto unpack = codebook == quant::Codebook::kMul1  ? UnpackTile<V, quant::Codebook::kMul1>
                      : codebook == quant::Codebook::kMcg ? UnpackTile<V, quant::Codebook::kMcg>
                                                          : UnpackTile<V, quant::Codebook::k3Inst>;
  GroupScales scales;  // The factors of both transforms.
  for (float& scale : scales.of[0]) scale = 1.0F / quant::kHadamardBlock;
  __builtin_memset(block, 0, rows * kBlockOutputs * sizeof(float));

  for (int64_t k = 0; k < panels.size_k; k += quant::kHadamardBlock) {
    alignas(64) float transformed[kBlockRows][quant::kHadamardBlock];
    const float* inputs[kBlockRows];
    const int64_t size_k = Least(quant::kHadamardBlock, panels.size_k - k);
    for (int64_t r = 0; r < rows; ++r) {
      if (size_k < quant::kHadamardBlock)
        __builtin_memset(transformed[r], 0, sizeof transformed[r]);
      ForLanes<V>(size_k, [&](auto at) {
        at.Store(at.Load(x[r] + k) * V::LoadF16(panels.rest + 2 * (k + at.first)), transformed[r]);
      });
      Butterflies<V>(transformed[r]);
      inputs[r] = transformed[r];
    }
    for (int64_t p = 0; p < quant::kHadamardBlock / kPanelRows; ++p) {
      alignas(64) float unpacked[quant::kHadamardBlock][kPanelRows];
      for (int64_t i = 0; i < quant::kHadamardBlock; i += quant::kTileSide) {
        const std::byte* tile = panels.codes + p * panels.stride + (k + i) * half_bits;
        __builtin_prefetch(tile + quant::kHadamardBlock * half_bits);
        __builtin_prefetch(tile + quant::kHadamardBlock * half_bits + kLineBytes);
        unpack(tile, half_bits, unpacked + i);
      }
      AddStretch<V, DType::kF32>(inputs, rows,
                                 {reinterpret_cast<const std::byte*>(unpacked), 0,
                                  quant::kHadamardBlock, quant::kHadamardBlock, &scales},
                                 block + p * kPanelRows);
    }
  }

  for (float* y = block; y < block + rows * kBlockOutputs; y += kBlockOutputs) {
    Butterflies<V>(y);
    for (int64_t n = 0; n < quant::kHadamardBlock; n += V::kLanes) {
      (V::Load(y + n) * V::LoadF16(panels.scales + 2 * n)).Store(y + n);
    }
  }
}

}  // namespace ringlet::kernels::simd
