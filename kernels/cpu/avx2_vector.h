#pragma once

#include <immintrin.h>

#include "core/dtype.h"
#include "quant/small_floats.h"

namespace ringlet::kernels::simd {

// The vector type of simd_loops.h. `Tag` is a type local to the file that uses it.
template <class Tag>
struct Avx2Vector {
  using Vec = Avx2Vector;
  static constexpr int kLanes = 8;
  __m256 lanes;

  static Vec Splat(float value) { return {_mm256_set1_ps(value)}; }
  static Vec Load(const void* from) { return {_mm256_loadu_ps(static_cast<const float*>(from))}; }
  static Vec LoadF16(const void* from) { return {_mm256_cvtph_ps(LoadHalves(from))}; }
  static Vec LoadBf16(const void* from) {
    return {_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(LoadHalves(from)), 16))};
  }
  static void LoadBf16Pairs(const void* from, Vec& even, Vec& odd) {
    const __m256i pairs = _mm256_loadu_si256(static_cast<const __m256i*>(from));
    even = {_mm256_castsi256_ps(_mm256_slli_epi32(pairs, 16))};
    odd = {_mm256_castsi256_ps(_mm256_and_si256(pairs, _mm256_set1_epi32(~0xFFFF)))};
  }
  // Sixteen codes, as 2^-8 of their values: moved up by seven bits, they are F16.
  static void LoadE4m3(const void* from, Vec& low, Vec& high) {
    const __m256i halves = _mm256_and_si256(
        _mm256_slli_epi16(_mm256_cvtepi8_epi16(LoadHalves(from)), 7), _mm256_set1_epi16(~0x4000));
    low = {_mm256_cvtph_ps(_mm256_castsi256_si128(halves))};
    high = {_mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))};
  }
  // The same for two inputs of a panel. Converting from memory is faster than from a register.
  static constexpr DType kUnpackedFp8 = DType::kF16;
  static void UnpackE4m3Pairs(const void* from, void* to) {
    __m256i pairs = _mm256_load_si256(static_cast<const __m256i*>(from));
    asm("" : "+x"(pairs));  // GCC would load it twice.
    const __m256i kept = _mm256_set1_epi16(~0x407F);
    _mm256_store_si256(static_cast<__m256i*>(to),
                       _mm256_and_si256(_mm256_maddubs_epi16(_mm256_set1_epi16(128), pairs), kept));
    _mm256_store_si256(static_cast<__m256i*>(to) + 1,
                       _mm256_and_si256(_mm256_srai_epi16(pairs, 1), kept));
  }
  // Eight consecutive codes.
  static Vec LoadE2m1(const void* from) {
    int32_t word = 0;
    __builtin_memcpy(&word, from, sizeof word);
    return OfLowNibbles(
        _mm256_srlv_epi32(_mm256_set1_epi32(word), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28)));
  }
  // Code `index` of each of eight 32-bit words.
  static Vec LoadE2m1Column(const void* from, int index) {
    return OfLowNibbles(
        _mm256_srli_epi32(_mm256_load_si256(static_cast<const __m256i*>(from)), 4 * index));
  }
  static Vec OfLowNibbles(__m256i codes) {
    const __m256 sign =
        _mm256_and_ps(_mm256_castsi256_ps(_mm256_slli_epi32(codes, 28)), _mm256_set1_ps(-0.0F));
    return {_mm256_or_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(quant::kE2m1), codes), sign)};
  }
  static Vec LoadE8m0(const void* from) {
    const __m256i bytes = _mm256_cvtepu8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from)));
    return {_mm256_castsi256_ps(_mm256_slli_epi32(bytes, 23))};
  }

  // The SumOfLanes of each.
  static void StoreSums(const Vec (&four)[4], float* to) {
    const __m256 sums = _mm256_hadd_ps(_mm256_hadd_ps(four[0].lanes, four[1].lanes),
                                       _mm256_hadd_ps(four[2].lanes, four[3].lanes));
    _mm_storeu_ps(to, _mm_add_ps(_mm256_castps256_ps128(sums), _mm256_extractf128_ps(sums, 1)));
  }
  void Store(float* to) const { _mm256_storeu_ps(to, lanes); }
  void StoreBf16(void* to) const {
    const __m256i bits = _mm256_castps_si256(lanes);
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    const __m256i nudge = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF));
    const __m256i rounded = _mm256_srli_epi32(_mm256_add_epi32(bits, nudge), 16);
    const __m256i is_nan = _mm256_castps_si256(_mm256_cmp_ps(lanes, lanes, _CMP_UNORD_Q));
    const __m256i words = _mm256_blendv_epi8(rounded, _mm256_set1_epi32(0x7FC0), is_nan);
    _mm_storeu_si128(
        static_cast<__m128i*>(to),
        _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
  }

  static __m128i LoadHalves(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
  }

  friend Vec operator+(Vec a, Vec b) { return {_mm256_add_ps(a.lanes, b.lanes)}; }
  friend Vec operator-(Vec a, Vec b) { return {_mm256_sub_ps(a.lanes, b.lanes)}; }
  friend Vec operator*(Vec a, Vec b) { return {_mm256_mul_ps(a.lanes, b.lanes)}; }
  friend Vec operator/(Vec a, Vec b) { return {_mm256_div_ps(a.lanes, b.lanes)}; }
  friend Vec Fma(Vec a, Vec b, Vec c) { return {_mm256_fmadd_ps(a.lanes, b.lanes, c.lanes)}; }
  // Min and Max give b where either is NaN.
  friend Vec Min(Vec a, Vec b) { return {_mm256_min_ps(a.lanes, b.lanes)}; }
  friend Vec Max(Vec a, Vec b) { return {_mm256_max_ps(a.lanes, b.lanes)}; }
  friend Vec Round(Vec a) {
    return {_mm256_round_ps(a.lanes, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)};
  }
  // Of a whole number from -127, which gives 0, to 127.
  friend Vec PowerOfTwo(Vec a) {
    const __m256i biased = _mm256_add_epi32(_mm256_cvtps_epi32(a.lanes), _mm256_set1_epi32(127));
    return {_mm256_castsi256_ps(_mm256_slli_epi32(biased, 23))};
  }
};

}  // namespace ringlet::kernels::simd
