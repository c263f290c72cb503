// Compiled with AVX2, FMA and F16C, and reached only after SupportedSimd has found them.
#if defined(__x86_64__)

#include "kernels/cpu/avx2_bytes.h"
#include "kernels/cpu/avx2_vector.h"
#include "kernels/cpu/simd_loops.h"

namespace ringlet::kernels {
namespace simd {
namespace {

using V = Avx2Vector<struct Local>;

struct Mxfp4Tiles {
  using Group = ByteGroup;
  static constexpr int64_t kCodeBytes = quant::kMxGroup * kPanelRows / 2;
  static constexpr int kMostRows = 8;
  static constexpr int PanelsFor(int) { return 1; }
  static void Round(const float* x, Group& to) { RoundToBytes<V>(x, to); }

  // A 16-bit lane adds 16 products of at most 12 * 127: it may wrap on the way, but not at the end.
  template <int kRows, int>
  static void Add(const Tile<Group>& given) {
    const Tile<Group> tile = given;
    const Group* inputs = tile.inputs;
    const std::byte* codes = tile.codes;
    const __m256i table = _mm256_broadcastsi128_si256(RaisedCodes<V>());
    const __m256i nibble = _mm256_set1_epi8(15);
    constexpr int kHalves =
        kRows <= 4 ? 2 : 1;  // Of the panel, as many as there are registers for.
    for (int64_t g = 0; g < tile.groups; ++g, inputs += tile.rows, codes += kCodeBytes) {
#pragma GCC unroll 1
      for (int64_t lane = 0; lane < kPanelRows; lane += kHalves * V::kLanes) {
        __m256i sums[kRows * kHalves];
#pragma GCC unroll 8
        for (int s = 0; s < kRows * kHalves; ++s)
          sums[s] = _mm256_set1_epi32(inputs[s / kHalves].start);
#pragma GCC unroll 4
        for (int line = 0; line < 4; ++line) {
          const std::byte* pairs = codes + line * kLineBytes + 4 * lane;
          if (lane == 0) Prefetch(pairs + Ahead(1));
#pragma GCC unroll 4
          for (int i = 0; i < 2 * kHalves; ++i) {
            const int odd = i / kHalves;
            const __m256i both =
                _mm256_load_si256(reinterpret_cast<const __m256i*>(pairs) + i % kHalves);
            const __m256i weights = _mm256_shuffle_epi8(
                table, _mm256_and_si256(odd == 0 ? both : _mm256_srli_epi16(both, 4), nibble));
#pragma GCC unroll 8
            for (int r = 0; r < kRows; ++r) {
              __m256i& sum = sums[r * kHalves + i % kHalves];
              sum = _mm256_add_epi16(
                  sum, _mm256_maddubs_epi16(weights,
                                            _mm256_set1_epi32(inputs[r].words[2 * line + odd])));
              asm(""
                  : "+x"(sum));  // GCC would put off all the additions, and run out of registers.
            }
          }
        }
#pragma GCC unroll 8
        for (int s = 0; s < kRows * kHalves; ++s) {
          const int64_t first = lane + s % kHalves * V::kLanes;
          const V scale = V::Load(&tile.scales->of[g][first]) * V::Splat(inputs[s / kHalves].scale);
          const V sum{_mm256_cvtepi32_ps(_mm256_madd_epi16(sums[s], _mm256_set1_epi16(1)))};
          float* total = tile.block + s / kHalves * kBlockOutputs + first;
          Fma(scale, sum, V::Load(total)).Store(total);
        }
      }
    }
  }
};

constexpr RoundedGemm kMxfp4 = MakeRoundedGemm<V, Mxfp4Tiles>();

}  // namespace
}  // namespace simd

constinit const Simd kAvx2Simd = simd::MakeSimd<simd::V>("avx2", &simd::kMxfp4);

}  // namespace ringlet::kernels

#endif
