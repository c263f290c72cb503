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

namespace ringlet::kernels {
namespace simd {
namespace {

using V = Avx2Vector<struct Local>;

struct Mxfp4Tiles {
  using Group = ByteGroup;
  static constexpr int64_t kCodeBytes = quant::kMxGroup * kPanelRows / 2;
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

// The first or second pair of inputs in a line of FP8 codes, as BF16.
[[gnu::always_inline]] inline __m512i PairOf(__m512i line, int pair) {
  const __m512i codes = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), line);
  const auto look_up = [&](const uint8_t* table) {
    return _mm512_permutex2var_epi8(_mm512_loadu_si512(table), codes,
                                    _mm512_loadu_si512(table + 64));
  };
  constexpr int kFirstOrBothOthers = 0xF8;
  const __m512i low = look_up(kE4m3AsBf16.low);
  const __m512i high = _mm512_ternarylogic_epi32(look_up(kE4m3AsBf16.high), codes,
                                                 _mm512_set1_epi8(-128), kFirstOrBothOthers);
  return pair == 0 ? _mm512_unpacklo_epi8(low, high) : _mm512_unpackhi_epi8(low, high);
}

// The ways to multiply a line of FP8 codes, which is two pairs of inputs, in kParts instructions.
struct InF32 {
  struct Group {
    float parts[quant::kMxGroup];
  };
  static constexpr int kParts = 4;
  static void Round(const float* x, Group& to) { __builtin_memcpy(&to, x, sizeof to); }

  [[gnu::always_inline]] static __m512 Widen(__m512i line, int part) {
    const __m512i pair = PairOf(line, part / 2);
    return __m512(part % 2 == 0 ? _mm512_slli_epi32(pair, 16)
                                : _mm512_and_si512(pair, _mm512_set1_epi32(~0xFFFF)));
  }
  [[gnu::always_inline]] static void Add(__m512 weights, float input, __m512& sum) {
    sum = _mm512_fmadd_ps(weights, _mm512_set1_ps(input), sum);
  }
};

struct InBf16 {
  using Group = Bf16Group;
  static constexpr int kParts = 2;
  static void Round(const float* x, Group& to) {
    _mm512_storeu_si512(&to,
                        __m512i(_mm512_cvtne2ps_pbh(_mm512_loadu_ps(x + 16), _mm512_loadu_ps(x))));
  }

  [[gnu::always_inline]] static __m512 Widen(__m512i line, int part) {
    return __m512(PairOf(line, part));
  }
  [[gnu::always_inline]] static void Add(__m512 weights, uint32_t inputs, __m512& sum) {
    asm("vdpbf16ps %2, %1, %0"
        : "+v"(sum)
        : "v"(weights), "v"(_mm512_set1_epi32(static_cast<int>(inputs))));
  }
};

template <class Way>
struct Fp8Tiles : Way {
  using Group = typename Way::Group;
  static constexpr int64_t kCodeBytes = quant::kMxGroup * kPanelRows;
  static constexpr int kMostRows = 7;
  static constexpr int PanelsFor(int rows) { return rows <= 2 ? 4 : 2; }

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
          __m512i lines[kPanels];
#pragma GCC unroll 4
          for (int p = 0; p < kPanels; ++p) {
            const std::byte* line = tile.codes + p * tile.stride + g * kCodeBytes + i * kLineBytes;
            Prefetch(line + ahead);
            lines[p] = _mm512_loadu_si512(line);
          }
#pragma GCC unroll 4
          for (int part = 0; part < Way::kParts; ++part) {
            __m512 weights[kPanels];
#pragma GCC unroll 4
            for (int p = 0; p < kPanels; ++p) weights[p] = Way::Widen(lines[p], part);
#pragma GCC unroll 16
            for (int s = 0; s < kRows * kPanels; ++s)
              Way::Add(weights[s % kPanels], inputs[s / kPanels].parts[i * Way::kParts + part],
                       sums[s]);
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

constinit const RoundedGemm kAvx512Mxfp4 = simd::MakeRoundedGemm<simd::V, simd::Mxfp4Tiles>();
constinit const RoundedGemm kAvx512Fp8 =
    simd::MakeRoundedGemm<simd::V, simd::Fp8Tiles<simd::InF32>>();
constinit const RoundedGemm kAvx512Fp8InBf16 =
    simd::MakeRoundedGemm<simd::V, simd::Fp8Tiles<simd::InBf16>>();

}  // namespace ringlet::kernels

#endif
