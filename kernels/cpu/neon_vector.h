#pragma once

#include <arm_neon.h>

#include "core/dtype.h"
#include "kernels/cpu/simd_rounded.h"

namespace ringlet::kernels::simd {

// The vector type of simd_loops.h, in two registers. `Tag` is a type local to the file that uses
// it.
template <class Tag>
struct NeonVector {
  using Vec = NeonVector;
  static constexpr int kLanes = 8;
  float32x4_t low;
  float32x4_t high;

  static Vec Splat(float value) { return {vdupq_n_f32(value), vdupq_n_f32(value)}; }
  static Vec OfBits(uint32x4_t first, uint32x4_t second) {
    return {vreinterpretq_f32_u32(first), vreinterpretq_f32_u32(second)};
  }
  // As bytes, which may alias anything and need no alignment.
  static uint8x16_t LoadBytes(const void* from, int index = 0) {
    return vld1q_u8(static_cast<const uint8_t*>(from) + 16 * index);
  }
  static uint32x4_t LoadWords(const void* from, int index) {
    return vreinterpretq_u32_u8(LoadBytes(from, index));
  }
  static void StoreHalves(uint16x8_t halves, void* to) {
    vst1q_u8(static_cast<uint8_t*>(to), vreinterpretq_u8_u16(halves));
  }
  static Vec OfF16(uint16x8_t bits) {
    const float16x8_t halves = vreinterpretq_f16_u16(bits);
    return {vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)};
  }

  static Vec Load(const void* from) { return OfBits(LoadWords(from, 0), LoadWords(from, 1)); }
  static Vec LoadF16(const void* from) { return OfF16(vreinterpretq_u16_u8(LoadBytes(from))); }
  static Vec LoadBf16(const void* from) {
    const uint16x8_t halves = vreinterpretq_u16_u8(LoadBytes(from));
    return OfBits(vshll_n_u16(vget_low_u16(halves), 16), vshll_high_n_u16(halves, 16));
  }
  static void LoadBf16Pairs(const void* from, Vec& even, Vec& odd) {
    const uint32x4_t first = LoadWords(from, 0);
    const uint32x4_t second = LoadWords(from, 1);
    even = OfBits(first << 16, second << 16);
    odd = OfBits(first & 0xFFFF0000, second & 0xFFFF0000);
  }

  // Codes as F16 with 2^-8 of their values.
  static uint16x8_t E4m3AsF16(int8x8_t codes) {
    return vreinterpretq_u16_s16(vshll_n_s8(codes, 7)) & 0xBFFF;
  }
  static void LoadE4m3(const void* from, Vec& first, Vec& second) {
    const int8x16_t codes = vreinterpretq_s8_u8(LoadBytes(from));
    first = OfF16(E4m3AsF16(vget_low_s8(codes)));
    second = OfF16(E4m3AsF16(vget_high_s8(codes)));
  }
  static constexpr DType kUnpackedFp8 = DType::kF16;
  static void UnpackE4m3Pairs(const void* from, void* to) {
    const int8x16x2_t inputs = vld2q_s8(static_cast<const int8_t*>(from));
#pragma GCC unroll 2
    for (int i = 0; i < 2; ++i) {
      StoreHalves(E4m3AsF16(vget_low_s8(inputs.val[i])), static_cast<uint8_t*>(to) + 32 * i);
      StoreHalves(E4m3AsF16(vget_high_s8(inputs.val[i])), static_cast<uint8_t*>(to) + 32 * i + 16);
    }
  }

  // Eight consecutive codes.
  static Vec LoadE2m1(const void* from) {
    uint32_t word = 0;
    __builtin_memcpy(&word, from, sizeof word);
    return OfLowNibbles(vdupq_n_u32(word) >> uint32x4_t{0, 4, 8, 12},
                        vdupq_n_u32(word) >> uint32x4_t{16, 20, 24, 28});
  }
  // Code `index` of each of eight 32-bit words.
  static Vec LoadE2m1Column(const void* from, int index) {
    return OfLowNibbles(LoadWords(from, 0) >> 4 * index, LoadWords(from, 1) >> 4 * index);
  }
  // The upper byte of each code's F16 is all that it needs.
  static Vec OfLowNibbles(uint32x4_t first, uint32x4_t second) {
    const uint8x16_t upper_bytes = {0,    0x38, 0x3C, 0x3E, 0x40, 0x42, 0x44, 0x46,
                                    0x80, 0xB8, 0xBC, 0xBE, 0xC0, 0xC2, 0xC4, 0xC6};
    const uint16x8_t codes =
        vuzp1q_u16(vreinterpretq_u16_u32(first), vreinterpretq_u16_u32(second));
    return OfF16(
        vreinterpretq_u16_u8(vqtbl1q_u8(upper_bytes, vreinterpretq_u8_u16((codes & 15) << 8))));
  }
  static Vec LoadE8m0(const void* from) {
    const uint16x8_t halves = vshll_n_u8(vld1_u8(static_cast<const uint8_t*>(from)), 7);
    return OfBits(vshll_n_u16(vget_low_u16(halves), 16), vshll_high_n_u16(halves, 16));
  }

  // The SumOfLanes of each.
  static void StoreSums(const Vec (&four)[4], float* to) {
    const auto halves = [&](int i) {
      return vpaddq_f32(vpaddq_f32(four[i].low, four[i].high),
                        vpaddq_f32(four[i + 1].low, four[i + 1].high));
    };
    vst1q_f32(to, vpaddq_f32(halves(0), halves(2)));
  }
  void Store(float* to) const {
    StoreHalves(vreinterpretq_u16_f32(low), to);
    StoreHalves(vreinterpretq_u16_f32(high), to + 4);
  }
  void StoreBf16(void* to) const {
    const auto narrow = [](float32x4_t values) {
      const uint32x4_t bits = vreinterpretq_u32_f32(values);
      const uint32x4_t rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
      return vmovn_u32(vbslq_u32(vceqq_f32(values, values), rounded, vdupq_n_u32(0x7FC0)));
    };
    StoreHalves(vcombine_u16(narrow(low), narrow(high)), to);
  }

  friend Vec operator+(Vec a, Vec b) { return {a.low + b.low, a.high + b.high}; }
  friend Vec operator-(Vec a, Vec b) { return {a.low - b.low, a.high - b.high}; }
  friend Vec operator*(Vec a, Vec b) { return {a.low * b.low, a.high * b.high}; }
  friend Vec operator/(Vec a, Vec b) { return {a.low / b.low, a.high / b.high}; }
  friend Vec Fma(Vec a, Vec b, Vec c) {
    return {vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
  }
  // Min and Max give b where either is NaN, which NEON's own do not.
  friend Vec Min(Vec a, Vec b) {
    return {a.low < b.low ? a.low : b.low, a.high < b.high ? a.high : b.high};
  }
  friend Vec Max(Vec a, Vec b) {
    return {a.low > b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
  }
  friend Vec Round(Vec a) { return {vrndnq_f32(a.low), vrndnq_f32(a.high)}; }
  // Of a whole number from -127, which gives 0, to 127.
  friend Vec PowerOfTwo(Vec a) {
    return OfBits(vreinterpretq_u32_s32(vcvtq_s32_f32(a.low) + 127) << 23,
                  vreinterpretq_u32_s32(vcvtq_s32_f32(a.high) + 127) << 23);
  }
};

}  // namespace ringlet::kernels::simd
