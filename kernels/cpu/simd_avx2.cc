// Compiled with AVX2, FMA and F16C, and reached only after SupportedSimd has found them.
#if defined(__x86_64__)

#include "kernels/cpu/avx2_bytes.h"
#include "kernels/cpu/avx2_vector.h"
#include "kernels/cpu/avx2_words.h"
#include "kernels/cpu/simd_loops.h"

namespace ringlet::kernels {
namespace simd {
namespace {

using V = Avx2Vector<struct Local>;

template <int64_t kGroup, bool kUnpacked>
struct Fp4Tiles {
  using Group = ByteGroup;
  using Unpacked = Fp4Tiles<kGroup, true>;
  static constexpr int64_t kInputs = kGroup;
  static constexpr int64_t kCodeBytes = kInputs * kPanelRows / (kUnpacked ? 1 : 2);
  static constexpr int kMostRows = kUnpacked ? 6 : 8;
  static constexpr int PanelsFor(int) { return 1; }
  static void Round(const float* x, Group& to) { RoundToBytes<V>(x, to); }

  // Four inputs of half of the panel's outputs.
  [[gnu::always_inline]] static __m256i WeightsOf(const std::byte* codes, int word, int64_t half) {
    const auto* vectors = reinterpret_cast<const __m256i*>(codes) + half;
    if constexpr (kUnpacked) return vectors[2 * word];
    const __m256i both = vectors[word / 2 * 2];
    return _mm256_shuffle_epi8(
        _mm256_broadcastsi128_si256(RaisedCodes<V>()),
        _mm256_and_si256(word % 2 == 0 ? both : _mm256_srli_epi16(both, 4), _mm256_set1_epi8(15)));
  }

  static void Unpack(const std::byte* codes, std::byte* to)
    requires(!kUnpacked)
  {
#pragma GCC unroll 16
    for (int i = 0; i < kInputs / 2; ++i)
      reinterpret_cast<__m256i*>(to)[i] = WeightsOf(codes, i / 2, i % 2);
  }

  // A 16-bit lane adds 16 products of at most 12 * 127: it may wrap on the way, but not at the end.
  template <int kRows, int>
  static void Add(const Tile<Group>& given) {
    const Tile<Group> tile = given;
    const Group* inputs = tile.inputs;
    const std::byte* codes = tile.codes;
    // Of the panel, as many as there are registers for.
    constexpr int kHalves = kUnpacked || kRows <= 4 ? 2 : 1;
    for (int64_t g = 0; g < tile.groups; ++g, inputs += tile.rows, codes += kCodeBytes) {
      const std::byte* coming = kUnpacked ? tile.coming + g * kCodeBytes / 2 : codes + Ahead(1);
#pragma GCC unroll 1
      for (int64_t half = 0; half < 2; half += kHalves) {
        __m256i sums[kRows * kHalves];
#pragma GCC unroll 16
        for (int s = 0; s < kRows * kHalves; ++s)
          sums[s] = _mm256_set1_epi32(inputs[s / kHalves].start);
#pragma GCC unroll 8
        for (int word = 0; word < kInputs / 4; ++word) {
          if (half == 0 && word % 2 == 0) Prefetch(coming + word / 2 * kLineBytes);
          __m256i weights[kHalves];
#pragma GCC unroll 2
          for (int i = 0; i < kHalves; ++i) weights[i] = WeightsOf(codes, word, half + i);
#pragma GCC unroll 16
          for (int s = 0; s < kRows * kHalves; ++s) {
            sums[s] = _mm256_add_epi16(
                sums[s], _mm256_maddubs_epi16(weights[s % kHalves],
                                              _mm256_set1_epi32(inputs[s / kHalves].words[word])));
            // GCC would put off all the additions, and run out of registers.
            asm("" : "+x"(sums[s]));
          }
        }
        float* block = tile.block;
        asm volatile("" : "+r"(block));  // And it would keep copies of the totals on the stack.
#pragma GCC unroll 16
        for (int s = 0; s < kRows * kHalves; ++s) {
          const int64_t first = (half + s % kHalves) * V::kLanes;
          const V scale = V::Load(&tile.scales->of[g][first]) * V::Splat(inputs[s / kHalves].scale);
          const V sum{_mm256_cvtepi32_ps(_mm256_madd_epi16(sums[s], _mm256_set1_epi16(1)))};
          float* total = block + s / kHalves * kBlockOutputs + first;
          Fma(scale, sum, V::Load(total)).Store(total);
        }
      }
    }
  }
};

struct WordOps {
  using Ints = __m256i;
  static constexpr int kMostRows = 3;
  static constexpr int kMostUnpackedRows = 6;
  static constexpr int PanelsFor(int rows) { return rows == 1 ? 2 : 1; }
  static constexpr int UnrolledPairs(int rows) { return rows == 1 ? 16 : 2; }

  [[gnu::always_inline]] static void Widen(const std::byte* from, Ints* words) {
    const auto look_up = [](int table, __m256i nibbles) {
      return _mm256_shuffle_epi8(
          _mm256_broadcastsi128_si256(V::LoadHalves(kWordTables.bytes[table])),
          _mm256_and_si256(nibbles, _mm256_set1_epi8(15)));
    };
    const __m256i codes = _mm256_load_si256(reinterpret_cast<const __m256i*>(from));
    const __m256i first = look_up(0, codes);
    const __m256i low = look_up(1, _mm256_srli_epi16(codes, 4));
    const __m256i high = look_up(2, _mm256_srli_epi16(codes, 4));
    words[0] = _mm256_mulhrs_epi16(_mm256_unpacklo_epi8(__m256i{}, first),
                                   _mm256_unpacklo_epi8(low, high));
    words[1] = _mm256_mulhrs_epi16(_mm256_unpackhi_epi8(__m256i{}, first),
                                   _mm256_unpackhi_epi8(low, high));
  }
  [[gnu::always_inline]] static void MultiplyAdd(Ints words, int32_t pair, Ints& sums) {
    sums = _mm256_add_epi32(sums, _mm256_madd_epi16(words, _mm256_set1_epi32(pair)));
    asm("" : "+x"(sums));  // As above.
  }
  [[gnu::always_inline]] static void AddScaled(const Ints* sums, const float* scales, float scale,
                                               float* totals) {
    const __m256i in_order[] = {_mm256_permute2x128_si256(sums[0], sums[1], 0x20),
                                _mm256_permute2x128_si256(sums[0], sums[1], 0x31)};
#pragma GCC unroll 2
    for (int lane = 0; lane < kPanelRows; lane += V::kLanes) {
      Fma(V::Load(scales + lane) * V::Splat(scale),
          V{_mm256_cvtepi32_ps(in_order[lane / V::kLanes])}, V::Load(totals + lane))
          .Store(totals + lane);
    }
  }
};

template <int64_t kGroup>
using PackedFp4Tiles = Fp4Tiles<kGroup, false>;

constexpr Fp4Gemms kFp4 = MakeFp4Gemms<V, PackedFp4Tiles>();
constexpr RoundedGemm kFp8 = MakeRoundedGemm<V, WordTiles<WordOps>>();

}  // namespace
}  // namespace simd

constinit const Simd kAvx2Simd = simd::MakeSimd<simd::V>("avx2", &simd::kFp4, &simd::kFp8);

}  // namespace ringlet::kernels

#endif
