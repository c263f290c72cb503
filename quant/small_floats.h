#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "core/host_device.h"

// The 8-bit and 4-bit floats. Narrowing clamps to the range, and rounds to nearest, ties to even.
namespace ringlet::quant {

inline constexpr float kLargestE4m3 = 448;
inline constexpr float kLargestE2m1 = 6;
inline constexpr uint8_t kE8m0Nan = 0xFF;

// The value of every code. A plain array, so that code for any instruction set may index it.
struct CodeValues {
  float of[256];
};

inline constexpr CodeValues kE4m3 = [] {
  CodeValues values{};
  for (int code = 0; code < 128; ++code) {
    const int steps = code < 8 ? code : (8 + code % 8) << (code / 8 - 1);
    values.of[code] = static_cast<float>(steps) * 0x1p-9F;
    values.of[128 + code] = -values.of[code];
  }
  values.of[0x7F] = values.of[0xFF] = std::numeric_limits<float>::quiet_NaN();
  return values;
}();

inline constexpr CodeValues kE8m0 = [] {
  CodeValues values{{0x1p-127F}};
  for (int code = 1; code < kE8m0Nan; ++code) values.of[code] = 2 * values.of[code - 1];
  values.of[kE8m0Nan] = std::numeric_limits<float>::quiet_NaN();
  return values;
}();

inline constexpr float kE2m1[16] = {0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                                    -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};

// For code that runs on a GPU too, which can index a table only if a function of its own holds it.
RINGLET_HOST_DEVICE float E4m3ToFloat(uint8_t code) {
  static constexpr CodeValues kValues = kE4m3;
  return kValues.of[code];
}
RINGLET_HOST_DEVICE float E8m0ToFloat(uint8_t code) {
  static constexpr CodeValues kValues = kE8m0;
  return kValues.of[code];
}
RINGLET_HOST_DEVICE float E2m1ToFloat(uint8_t code) {
  static constexpr CodeValues kValues = [] {
    CodeValues values{};
    for (int i = 0; i < 16; ++i) values.of[i] = kE2m1[i];
    return values;
  }();
  return kValues.of[code];
}

// Value `index` of E2M1 pairs, the even one in the low nibble.
inline float E2m1At(const uint8_t* pairs, int64_t index) {
  return kE2m1[(pairs[index / 2] >> (index % 2 * 4)) & 15];
}

template <int kExponentBits, int kMantissaBits>
constexpr uint8_t Narrow(float value, float largest) {
  constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  constexpr int kDropped = 23 - kMantissaBits;
  constexpr uint32_t kLeastNormal = (128 - kBias) << 23;
  // Its last place is the format's, so adding it rounds a subnormal value.
  constexpr uint32_t kRounder = kLeastNormal + (kDropped << 23);
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t size = std::min(bits & 0x7FFFFFFF, std::bit_cast<uint32_t>(largest));
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(size) + std::bit_cast<float>(kRounder)) -
      kRounder;
  const uint32_t nudge = (1 << (kDropped - 1)) - 1 + ((size >> kDropped) & 1);
  const uint32_t normal = (size - ((127 - kBias) << 23) + nudge) >> kDropped;
  return (bits >> 31 << (kExponentBits + kMantissaBits)) |
         (size < kLeastNormal ? subnormal : normal);
}

// NaN is clamped too.
constexpr uint8_t FloatToE4m3(float value) { return Narrow<4, 3>(value, kLargestE4m3); }
constexpr uint8_t FloatToE2m1(float value) { return Narrow<2, 1>(value, kLargestE2m1); }

// The least power of two that is not below a positive normal value; NaN for one that is not finite.
constexpr uint8_t CeilingToE8m0(float value) {
  return std::min<uint32_t>((std::bit_cast<uint32_t>(value) + 0x7FFFFF) >> 23, kE8m0Nan);
}

}  // namespace ringlet::quant
