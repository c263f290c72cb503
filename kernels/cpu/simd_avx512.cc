// Compiled with AVX-512, its VBMI, VNNI and BF16 included, and reached only after SupportedSimd has
// found them. One register holds a whole panel's sums for a row.
#if defined(__x86_64__)

// GCC 12 takes the undefined vectors of its own intrinsics for mistakes.
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "kernels/cpu/avx2_bytes.h"
#include "kernels/cpu/avx2_vector.h"

namespace ringlet {
namespace simd {
namespace {

using V = Avx2Vector<struct Local>;

struct Mxfp4Tiles {
  using Group = ByteGroup;
  static constexpr int64_t kCodeBytes = kMxGroup * kPanelRows / 2;
  static constexpr int kMostRows = 6;
  static constexpr int PanelsFor(int rows) { return rows == 1 ? 1 : 2; }

  static void Round(const float* x, Group& to) {
    RoundToBytes<V>(x, to);
    to.start = static_cast<int16_t>(to.start) + (to.start >> 16);
  }

  template <int kRows, int kPanels>
  static void Add(const Tile<Group>& given) {
    const Tile<Group> tile = given;
    // The lookup reads six bits of each byte, so a table that repeats spares the mask.
    const __m512i table = _mm512_broadcast_i32x4(RaisedCodes<V>());
    __m512 totals[kRows * kPanels];
    const auto place = [&](int s) {
      return tile.block + s / kPanels * kBlockOutputs + s % kPanels * kPanelRows;
    };
#pragma GCC unroll 16
    for (int s = 0; s < kRows * kPanels; ++s) totals[s] = _mm512_loadu_ps(place(s));

    const Group* inputs = tile.inputs;
    for (int64_t g = 0; g < tile.groups; ++g, inputs += tile.rows) {
      const std::byte* codes = tile.codes + g * kCodeBytes;
      const int64_t ahead = Ahead(kPanels, tile.stride, tile.panel_left - g * kCodeBytes);
      __m512i sums[kRows * kPanels];
#pragma GCC unroll 16
      for (int s = 0; s < kRows * kPanels; ++s)
        sums[s] = _mm512_set1_epi32(inputs[s / kPanels].start);
#pragma GCC unroll 8
      for (int word = 0; word < 8; ++word) {
        __m512i weights[kPanels];
#pragma GCC unroll 4
        for (int p = 0; p < kPanels; ++p) {
          const std::byte* line = codes + p * tile.stride + word / 2 * kLineBytes;
          if (word % 2 == 0) Prefetch(line + ahead);
          const __m512i pairs = _mm512_load_si512(line);
          weights[p] =
              _mm512_permutexvar_epi8(word % 2 == 0 ? pairs : _mm512_srli_epi16(pairs, 4), table);
        }
#pragma GCC unroll 16
        for (int s = 0; s < kRows * kPanels; ++s) {
          // GCC 12 copies the sum to another register and back for the intrinsic.
          asm("vpdpbusd %2, %1, %0"
              : "+v"(sums[s])
              : "v"(weights[s % kPanels]), "v"(_mm512_set1_epi32(inputs[s / kPanels].words[word])));
        }
      }
#pragma GCC unroll 16
      for (int s = 0; s < kRows * kPanels; ++s) {
        const __m512 scale = _mm512_mul_ps(_mm512_load_ps(tile.scales[s % kPanels].of[g]),
                                           _mm512_set1_ps(inputs[s / kPanels].scale));
        totals[s] = _mm512_fmadd_ps(scale, _mm512_cvtepi32_ps(sums[s]), totals[s]);
      }
    }
#pragma GCC unroll 16
    for (int s = 0; s < kRows * kPanels; ++s) _mm512_storeu_ps(place(s), totals[s]);
  }
};

struct Fp8Tiles {
  using Group = Bf16Group;
  static constexpr int64_t kCodeBytes = kMxGroup * kPanelRows;
  static constexpr int kMostRows = 8;
  static constexpr int PanelsFor(int rows) { return rows <= 3 ? 4 : 2; }

  static void Round(const float* x, Group& to) {
    _mm512_storeu_si512(to.pairs,
                        __m512i(_mm512_cvtne2ps_pbh(_mm512_loadu_ps(x + 16), _mm512_loadu_ps(x))));
  }

  // A line of codes is two pairs of inputs.
  [[gnu::always_inline]] static void Widen(const std::byte* line, __m512i (&pairs)[2]) {
    const __m512i codes = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7),
                                                   _mm512_loadu_si512(line));
    const auto look_up = [&](const uint8_t* table) {
      return _mm512_permutex2var_epi8(_mm512_loadu_si512(table), codes,
                                      _mm512_loadu_si512(table + 64));
    };
    constexpr int kFirstOrBothOthers = 0xF8;
    const __m512i low = look_up(kE4m3AsBf16.low);
    const __m512i high = _mm512_ternarylogic_epi32(look_up(kE4m3AsBf16.high), codes,
                                                   _mm512_set1_epi8(-128), kFirstOrBothOthers);
    pairs[0] = _mm512_unpacklo_epi8(low, high);
    pairs[1] = _mm512_unpackhi_epi8(low, high);
  }

  template <int kRows, int kPanels>
  static void Add(const Tile<Group>& given) {
    const Tile<Group> tile = given;
    const Group* inputs = tile.inputs;
    for (int64_t g = 0, scale = 0; g < tile.groups; ++scale) {
      __m512 sums[kRows * kPanels] = {};
      for (const int64_t end = Least(tile.groups, g + tile.groups_per_scale); g < end;
           ++g, inputs += tile.rows) {
        const int64_t ahead = Ahead(kPanels, tile.stride, tile.panel_left - g * kCodeBytes);
#pragma GCC unroll 1
        for (int64_t i = 0; i < kCodeBytes / kLineBytes; ++i) {
          __m512i weights[kPanels][2];
#pragma GCC unroll 4
          for (int p = 0; p < kPanels; ++p) {
            const std::byte* line = tile.codes + p * tile.stride + g * kCodeBytes + i * kLineBytes;
            Prefetch(line + ahead);
            Widen(line, weights[p]);
          }
#pragma GCC unroll 32
          for (int n = 0; n < 2 * kRows * kPanels; ++n) {
            const int pair = n / (kRows * kPanels);
            const int s = n % (kRows * kPanels);
            asm("vdpbf16ps %2, %1, %0"
                : "+v"(sums[s])
                : "v"(weights[s % kPanels][pair]),
                  "v"(_mm512_set1_epi32(inputs[s / kPanels].pairs[2 * i + pair])));
          }
        }
      }
#pragma GCC unroll 16
      for (int s = 0; s < kRows * kPanels; ++s) {
        float* total = tile.block + s / kPanels * kBlockOutputs + s % kPanels * kPanelRows;
        _mm512_storeu_ps(total, _mm512_fmadd_ps(_mm512_load_ps(tile.scales[s % kPanels].of[scale]),
                                                sums[s], _mm512_loadu_ps(total)));
      }
    }
  }
};

}  // namespace
}  // namespace simd

constinit const RoundedProduct kAvx512Mxfp4 = simd::MakeRoundedProduct<simd::V, simd::Mxfp4Tiles>();
constinit const RoundedProduct kAvx512Fp8 = simd::MakeRoundedProduct<simd::V, simd::Fp8Tiles>();

}  // namespace ringlet

#endif
