#pragma once

#include <immintrin.h>

#include "kernels/cpu/avx2_bytes.h"

// The FP8 GEMM of AVX2 and AVX-512 in 16-bit integers, which multiply twice as fast as F32.
//
// A weight becomes a whole number of 1/32, so only codes under 1/4 are rounded. The loader has
// made the largest under each scale at least 240.
// A group of inputs is rounded to
// as many bits, from 13 to 16, as let its sum fit 32. That is exact whatever the order and the
// instructions.
namespace ringlet::kernels::simd {

struct WordGroup {
  int32_t pairs[quant::kMxGroup / 2];
  float scale;
};

// For the magnitudes of a group's inputs. Rounding may add a half to each.
inline constexpr int kLargestTotal = 139'000;
static_assert(int64_t{kLargestTotal + quant::kMxGroup} * 480 * 32 <= INT32_MAX);

// A code's word is the high half, rounded, of twice the product of what its nibbles look up here.
struct WordTables {
  int16_t of_low[32] = {};  // Twice over.
  int16_t of_high[32] = {};
  uint8_t bytes[3][16] = {};  // The high byte of the first, and both bytes of the second.

  constexpr WordTables() {
    for (int i = 0; i < 32; ++i) {
      of_low[i] = static_cast<int16_t>((8 + i % 8) << (10 + i / 8 % 2));
      of_high[i] = static_cast<int16_t>((i % 16 < 8 ? 1 : -1) * (1 << 2 * (i % 8)));
      bytes[0][i % 16] = static_cast<uint8_t>(of_low[i] >> 8);
      bytes[1][i % 16] = static_cast<uint8_t>(of_high[i]);
      bytes[2][i % 16] = static_cast<uint8_t>(of_high[i] >> 8);
    }
  }
};
inline constexpr WordTables kWordTables;

// An instruction set supplies a class of Ops:
//
//   Ints                 Its vector, of which kVectors hold a panel's outputs in any order.
//   Widen(codes, words)  A pair of inputs of a panel.
//   MultiplyAdd(words, pair, sums)
//   AddScaled(sums, scales, scale, totals)
//   kMostRows, kMostUnpackedRows, PanelsFor(rows), UnrolledPairs(rows)
template <class Ops, bool kUnpacked = false>
struct WordTiles {
  using Group = WordGroup;
  using Ints = typename Ops::Ints;
  using Unpacked = WordTiles<Ops, true>;

  static constexpr int kVectors = kPanelRows * sizeof(int32_t) / sizeof(Ints);
  static constexpr int kPairs = quant::kMxGroup / 2;
  static constexpr int64_t kPairBytes = (kUnpacked ? 4 : 2) * kPanelRows;
  static constexpr int64_t kCodeBytes = kPairs * kPairBytes;
  static constexpr int kMostRows = kUnpacked ? Ops::kMostUnpackedRows : Ops::kMostRows;
  static constexpr int PanelsFor(int rows) { return Ops::PanelsFor(rows); }

  static void Round(const float* x, Group& to) {
    __m256 values[4];
    __m256 factor = 4095 / LoadGroup<Ops>(x, values);
    const auto whole = [&](int i) { return _mm256_cvtps_epi32(values[i] * factor); };
    // A first rounding, to 13 bits, shows how much room is left.
    __m256i total = _mm256_setzero_si256();
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) total = _mm256_add_epi32(total, _mm256_abs_epi32(whole(i)));
    total = _mm256_add_epi32(total, _mm256_permute2x128_si256(total, total, 1));
    total = _mm256_add_epi32(total, _mm256_shuffle_epi32(total, 0x4E));
    total = _mm256_add_epi32(total, _mm256_shuffle_epi32(total, 0xB1));
    factor *= _mm256_min_ps(kLargestTotal / (_mm256_cvtepi32_ps(total) + 16), _mm256_set1_ps(8));
    to.scale = 0x1p-13F / _mm256_cvtss_f32(factor);  // ExpandScales has 2^8.
    for (int half = 0; half < 2; ++half) {
      _mm256_storeu_si256(
          reinterpret_cast<__m256i*>(to.pairs) + half,
          _mm256_permute4x64_epi64(_mm256_packs_epi32(whole(2 * half), whole(2 * half + 1)), 0xD8));
    }
  }

  static void Unpack(const std::byte* codes, std::byte* to)
    requires(!kUnpacked)
  {
#pragma GCC unroll 4
    for (int pair = 0; pair < kPairs; ++pair)
      Ops::Widen(codes + pair * kPairBytes, reinterpret_cast<Ints*>(to) + pair * kVectors);
  }

  template <int kRows, int kPanels>
  static void Add(const Tile<Group>& given) {
    constexpr int kWide = kPanels * kVectors;
    constexpr int kUnrolled = Ops::UnrolledPairs(kRows);
    const Tile<Group> tile = given;
    const Group* inputs = tile.inputs;
    for (int64_t g = 0, scale = 0, left = tile.groups_per_scale; g < tile.groups; ++g) {
      const int64_t ahead = Ahead(kPanels, tile.stride, tile.panel_left - g * kCodeBytes);
      Ints sums[kRows * kWide] = {};
#pragma GCC unroll 1
      for (int first = 0; first < kPairs; first += kUnrolled) {
#pragma GCC unroll 16
        for (int i = 0; i < kUnrolled; ++i) {
          const int pair = first + i;
          Ints words[kWide];
#pragma GCC unroll 4
          for (int p = 0; p < kPanels; ++p) {
            const std::byte* codes =
                tile.codes + p * tile.stride + g * kCodeBytes + pair * kPairBytes;
            if constexpr (kUnpacked) {
              if (i % 2 == 0)
                Prefetch(tile.coming + p * tile.coming_stride +
                         (g * kPairs + pair) * kPairBytes / 2);
#pragma GCC unroll 2
              for (int v = 0; v < kVectors; ++v)
                words[p * kVectors + v] = reinterpret_cast<const Ints*>(codes)[v];
            } else {
              if (i % 2 == 0) Prefetch(codes + ahead);
              Ops::Widen(codes, words + p * kVectors);
            }
          }
#pragma GCC unroll 32
          for (int s = 0; s < kRows * kWide; ++s)
            Ops::MultiplyAdd(words[s % kWide], inputs[s / kWide].pairs[pair], sums[s]);
        }
      }
      float* block = tile.block;
      asm volatile(""
                   : "+r"(block));  // GCC would keep the totals in registers, and spill the sums.
#pragma GCC unroll 32
      for (int s = 0; s < kRows * kPanels; ++s) {
        Ops::AddScaled(sums + s * kVectors, tile.scales[s % kPanels].of[scale],
                       inputs[s / kPanels].scale,
                       block + s / kPanels * kBlockOutputs + s % kPanels * kPanelRows);
      }
      inputs += tile.rows;
      if (--left > 0) continue;
      left = tile.groups_per_scale;
      ++scale;
    }
  }
};

}  // namespace ringlet::kernels::simd
