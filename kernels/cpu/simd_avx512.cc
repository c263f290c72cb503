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
#include "kernels/cpu/avx2_words.h"

namespace ringlet::kernels {
namespace simd {
namespace {

using V = Avx2Vector<struct Local>;

template <DType kType>
[[gnu::always_inline]] inline __m512 LoadColumn(const std::byte* column) {
  if constexpr (kType == DType::kF32) return _mm512_loadu_ps(column);
  const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(column));
  if constexpr (kType == DType::kF16) return _mm512_cvtph_ps(halves);
  const __m512i places = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
  return __m512(_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, _mm512_slli_epi32(places, 16),
                                               _mm512_castsi256_si512(halves)));
}

// As MultiplyRows, and with its bits.
template <DType kType, int kRows, int kPanels = 4>
void MultiplyWide(const float* const* x, Panels panels, float* block) {
  for (; panels.count >= kPanels; panels.count -= kPanels) {
    __m512 sums[kRows * kPanels] = {};
    for (int64_t k = 0; k < panels.size_k; ++k) {
      const int64_t ahead = Ahead(kPanels, panels.stride, panels.stride - k * panels.pitch);
      __m512 weights[kPanels];
#pragma GCC unroll 4
      for (int p = 0; p < kPanels; ++p) {
        const std::byte* column = panels.data + p * panels.stride + k * panels.pitch;
        Prefetch(column + ahead);
        weights[p] = LoadColumn<kType>(column);
      }
#pragma GCC unroll 32
      for (int s = 0; s < kRows * kPanels; ++s)
        sums[s] = _mm512_fmadd_ps(_mm512_set1_ps(x[s / kPanels][k]), weights[s % kPanels], sums[s]);
    }
#pragma GCC unroll 32
    for (int s = 0; s < kRows * kPanels; ++s)
      _mm512_storeu_ps(block + s / kPanels * kBlockOutputs + s % kPanels * kPanelRows, sums[s]);
    panels.data += kPanels * panels.stride;
    block += kPanels * kPanelRows;
  }
  if constexpr (kPanels > 1) MultiplyWide<kType, kRows, kPanels / 2>(x, panels, block);
}

template <DType kType>
void MultiplyWideTiles(const float* const* x, int64_t rows, const Panels& panels, float* block) {
  constexpr decltype(&MultiplyWide<kType, 1>) kTiles[] = {
      MultiplyWide<kType, 1>, MultiplyWide<kType, 2>, MultiplyWide<kType, 3>,
      MultiplyWide<kType, 4>, MultiplyWide<kType, 5>, MultiplyWide<kType, 6>};
  ForTiles(rows, [&](int64_t first, int64_t height) {
    kTiles[height - 1](x + first, panels, block + first * kBlockOutputs);
  });
}

template <int64_t kGroup>
struct Fp4Tiles {
  using Group = ByteGroup;
  static constexpr int64_t kInputs = kGroup;
  static constexpr int64_t kCodeBytes = kInputs * kPanelRows / 2;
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
      for (int word = 0; word < kInputs / 4; ++word) {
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

struct WordOps {
  using Ints = __m512i;
  static constexpr int kMostRows = 16;
  static constexpr int kMostUnpackedRows = 12;
  static constexpr int PanelsFor(int rows) { return rows <= 2 ? 4 : rows <= 12 ? 2 : 1; }
  static constexpr int UnrolledPairs(int) { return 2; }

  [[gnu::always_inline]] static void Widen(const std::byte* from, Ints* words) {
    const __m512i codes =
        _mm512_cvtepu8_epi16(_mm256_load_si256(reinterpret_cast<const __m256i*>(from)));
    *words =
        _mm512_mulhrs_epi16(_mm512_permutexvar_epi16(codes, _mm512_loadu_si512(kWordTables.of_low)),
                            _mm512_permutexvar_epi16(_mm512_srli_epi16(codes, 4),
                                                     _mm512_loadu_si512(kWordTables.of_high)));
  }
  [[gnu::always_inline]] static void MultiplyAdd(Ints words, int32_t pair, Ints& sums) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(words), "v"(_mm512_set1_epi32(pair)));
  }
  [[gnu::always_inline]] static void AddScaled(const Ints* sums, const float* scales, float scale,
                                               float* totals) {
    _mm512_storeu_ps(totals, _mm512_fmadd_ps(_mm512_load_ps(scales) * scale,
                                             _mm512_cvtepi32_ps(*sums), _mm512_loadu_ps(totals)));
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

void MultiplyWithAvx512(const float* const* x, int64_t rows, const Panels& panels, float* block) {
  switch (panels.dtype) {
    case DType::kBf16:
      return simd::MultiplyWideTiles<DType::kBf16>(x, rows, panels, block);
    case DType::kF16:
      return simd::MultiplyWideTiles<DType::kF16>(x, rows, panels, block);
    case DType::kF32:
      return simd::MultiplyWideTiles<DType::kF32>(x, rows, panels, block);
  }
}

constinit const Fp4Gemms kAvx512Fp4 = simd::MakeFp4Gemms<simd::V, simd::Fp4Tiles>();
constinit const RoundedGemm kAvx512Fp8 =
    simd::MakeRoundedGemm<simd::V, simd::WordTiles<simd::WordOps>>();
constinit const RoundedGemm kAvx512Fp8InF32 =
    simd::MakeRoundedGemm<simd::V, simd::Fp8Tiles<simd::InF32>>();
constinit const RoundedGemm kAvx512Fp8InBf16 =
    simd::MakeRoundedGemm<simd::V, simd::Fp8Tiles<simd::InBf16>>();

}  // namespace ringlet::kernels

#endif
