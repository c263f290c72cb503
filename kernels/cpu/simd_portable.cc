// For any CPU: two 128-bit vectors, which the compiler maps to what it has.
#include <bit>
#include <cstring>

#include "kernels/cpu/simd_loops.h"

namespace ringlet::kernels {
namespace {

using Floats = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));

struct Vec {
  static constexpr int kLanes = 8;
  Floats low;
  Floats high;

  static Vec Splat(float x) { return {Floats{x, x, x, x}, Floats{x, x, x, x}}; }
  static Vec Load(const void* from) {
    Vec value;
    std::memcpy(&value, from, sizeof value);
    return value;
  }
  static Vec LoadF16(const void* from) { return Widen(DType::kF16, from); }
  static Vec LoadBf16(const void* from) { return Widen(DType::kBf16, from); }
  static void LoadBf16Pairs(const void* from, Vec& even, Vec& odd) {
    const Vec pairs = Load(from);
    const auto first = std::bit_cast<Words>(pairs.low);
    const auto second = std::bit_cast<Words>(pairs.high);
    even = {std::bit_cast<Floats>(first << 16), std::bit_cast<Floats>(second << 16)};
    odd = {std::bit_cast<Floats>(first & 0xFFFF0000), std::bit_cast<Floats>(second & 0xFFFF0000)};
  }
  // As 2^-8 of their values, to match the instruction sets that get there through F16.
  static void LoadE4m3(const void* from, Vec& low, Vec& high) {
    const auto* codes = static_cast<const uint8_t*>(from);
    low = Tabulate([&](int i) { return 0x1p-8F * quant::kE4m3.of[codes[i]]; });
    high = Tabulate([&](int i) { return 0x1p-8F * quant::kE4m3.of[codes[kLanes + i]]; });
  }
  static constexpr DType kUnpackedFp8 = DType::kF32;
  static void UnpackE4m3Pairs(const void* from, void* to) {
    for (int i = 0; i < 2 * kPanelRows; ++i) {
      static_cast<float*>(to)[i % 2 * kPanelRows + i / 2] =
          0x1p-8F * quant::kE4m3.of[static_cast<const uint8_t*>(from)[i]];
    }
  }
  static Vec LoadE2m1Column(const void* from, int index) {
    return Tabulate(
        [&](int i) { return quant::E2m1At(static_cast<const uint8_t*>(from), 8 * i + index); });
  }
  static Vec LoadE2m1(const void* from) {
    return Tabulate([&](int i) { return quant::E2m1At(static_cast<const uint8_t*>(from), i); });
  }
  static Vec LoadE8m0(const void* from) {
    return Tabulate(
        [&](int i) { return std::bit_cast<float>(static_cast<const uint8_t*>(from)[i] << 23); });
  }

  static void StoreSums(const Vec (&four)[4], float* to) {
    for (int i = 0; i < 4; ++i) to[i] = simd::SumOfLanes(four[i]);
  }
  void Store(float* to) const { std::memcpy(to, this, sizeof *this); }
  void StoreBf16(uint16_t* to) const {
    for (int i = 0; i < kLanes; ++i) to[i] = FloatToBf16(i < 4 ? low[i] : high[i - 4]);
  }

  static Vec Widen(DType dtype, const void* from) {
    return Tabulate(
        [&](int i) { return LoadElement(dtype, static_cast<const std::byte*>(from), i); });
  }
  template <class Lane>
  static Vec Tabulate(const Lane& lane) {
    return {Floats{lane(0), lane(1), lane(2), lane(3)}, Floats{lane(4), lane(5), lane(6), lane(7)}};
  }
};

Vec operator+(Vec a, Vec b) { return {a.low + b.low, a.high + b.high}; }
Vec operator-(Vec a, Vec b) { return {a.low - b.low, a.high - b.high}; }
Vec operator*(Vec a, Vec b) { return {a.low * b.low, a.high * b.high}; }
Vec operator/(Vec a, Vec b) { return {a.low / b.low, a.high / b.high}; }
Vec Fma(Vec a, Vec b, Vec c) { return a * b + c; }
// Min and Max give b where either is NaN.
Vec Min(Vec a, Vec b) { return {a.low < b.low ? a.low : b.low, a.high < b.high ? a.high : b.high}; }
Vec Max(Vec a, Vec b) { return {a.low > b.low ? a.low : b.low, a.high > b.high ? a.high : b.high}; }

// Adding it leaves a small number rounded to a whole one, in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;
Vec Round(Vec a) { return a + Vec::Splat(kRounder) - Vec::Splat(kRounder); }
// Of a whole number from -127, which gives 0, to 127.
Vec PowerOfTwo(Vec a) {
  const Vec biased = a + Vec::Splat(kRounder + 127);
  return {std::bit_cast<Floats>(std::bit_cast<Words>(biased.low) << 23),
          std::bit_cast<Floats>(std::bit_cast<Words>(biased.high) << 23)};
}

}  // namespace

constinit const Simd kPortableSimd = simd::MakeSimd<Vec>("portable");

}  // namespace ringlet::kernels
