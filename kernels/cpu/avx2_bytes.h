#pragma once

#include <immintrin.h>

#include "kernels/cpu/simd_rounded.h"

// What the FP4 GEMMs of AVX2 and AVX-512 share.
namespace ringlet::kernels::simd {

// Their instructions take one side unsigned, so the codes are raised by this much.
inline constexpr int kCodeOffset = 12;

template <class V>
__m128i RaisedCodes() {
  return _mm_add_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(kTwiceE2m1)),
                      _mm_set1_epi8(kCodeOffset));
}

// Returns the largest magnitude, in every lane.
template <class Tag>
[[gnu::always_inline]] inline __m256 LoadGroup(const float* x, __m256 (&values)[4]) {
  __m256i largest = _mm256_setzero_si256();  // As integers, so that NaN wins.
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    values[i] = _mm256_loadu_ps(x + 8 * i);
    largest = _mm256_max_epi32(
        largest, _mm256_and_si256(_mm256_castps_si256(values[i]), _mm256_set1_epi32(0x7FFFFFFF)));
  }
  largest = _mm256_max_epi32(largest, _mm256_permute2x128_si256(largest, largest, 1));
  largest = _mm256_max_epi32(largest, _mm256_shuffle_epi32(largest, 0x4E));
  largest = _mm256_max_epi32(largest, _mm256_shuffle_epi32(largest, 0xB1));
  return _mm256_max_ps(_mm256_set1_ps(kLeastGroupSize), _mm256_castsi256_ps(largest));
}

// `start` becomes two 16-bit sums that cancel kCodeOffset.
template <class V>
void RoundToBytes(const float* x, ByteGroup& to) {
  __m256 values[4];
  const __m256 size = LoadGroup<V>(x, values);
  to.scale = _mm256_cvtss_f32(size) * (0.5F / 127);

  const __m256 factor = _mm256_div_ps(_mm256_set1_ps(127), size);
  const auto whole = [&](int i) { return _mm256_cvtps_epi32(_mm256_mul_ps(values[i], factor)); };
  __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(whole(0), whole(1)),
                                     _mm256_packs_epi32(whole(2), whole(3)));
  bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  bytes = _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(_mm_setr_epi8(
                                         0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15)));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to.words), bytes);

  const __m256i offsets = _mm256_maddubs_epi16(_mm256_set1_epi8(kCodeOffset), bytes);
  __m128i sum =
      _mm_add_epi16(_mm256_castsi256_si128(offsets), _mm256_extracti128_si256(offsets, 1));
  sum = _mm_add_epi16(sum, _mm_shuffle_epi32(sum, 0x4E));
  sum = _mm_add_epi16(sum, _mm_shuffle_epi32(sum, 0xB1));
  to.start = _mm_cvtsi128_si32(_mm_sub_epi16(_mm_setzero_si128(), sum));
}

}  // namespace ringlet::kernels::simd
