#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "quant/cache/e2m1.h"
#include "quant/cache/e4m3.h"
#include "quant/cache/fine_e2m1.h"

namespace ringlet::quant {

// Returns use(RowCodeTraits<code>()). It does not compile while a RowCode has no file above.
template <int kFirst = 0, class Use>
constexpr auto WithRowCode(RowCode code, const Use& use) {
  constexpr auto kCode = static_cast<RowCode>(kFirst);
  if constexpr (kFirst + 1 < static_cast<int>(RowCode::kCount)) {
    if (code != kCode) return WithRowCode<kFirst + 1>(code, use);
  }
  return use(RowCodeTraits<kCode>());
}

// How a row of the KV cache or a lookup table is packed: the codes of its leading channels, a scale
// byte for each block of them, and then the other channels as plain values.
struct RowFormat {
  using Code = RowCode;

  int64_t width = 0;
  DType dtype = DType::kF32;  // Of the plain values.
  int64_t coded = 0;          // Channels. The last block may be short.
  Code code = Code::kE4m3;
  int64_t block = 32;  // Even.

  constexpr int64_t code_bytes() const {
    return WithRowCode(code, [&]<class C>(C) { return (coded * C::kBits + 7) / 8; });
  }
  constexpr int64_t scale_bytes() const { return (coded + block - 1) / block; }
  constexpr int64_t bytes() const {
    return code_bytes() + scale_bytes() + (width - coded) * BytesOf(dtype);
  }
};

// What --kv-cache-dtype fp8 makes of a model's plain rows. The other channels stay BF16.
constexpr RowFormat Fp8Rows(int64_t width, int64_t coded) {
  return {width, DType::kBf16, coded, RowCode::kE4m3, 64};
}

inline constexpr int64_t kMaxRowWidth = 2048;

// Orders magnitudes as integers, with NaN as the largest.
constexpr uint32_t MagnitudeBits(float value) {
  return std::bit_cast<uint32_t>(value) & 0x7FFFFFFF;
}

// The scale byte of a block of `count` values.
constexpr uint8_t ScaleFor(RowFormat::Code code, const float* values, int64_t count) {
  uint32_t bits = 0;
  for (int64_t i = 0; i < count; ++i) bits = std::max(bits, MagnitudeBits(values[i]));
  if (bits >= 0x7F800000) return 0xFF;  // NaN in both kinds of scale.
  const auto largest = std::bit_cast<float>(bits);
  return WithRowCode(code, [&]<class C>(C) { return C::ScaleFor(largest); });
}

// Rounds as DeepSeek's models were trained to. A block that is not finite unpacks as NaN.
void PackRow(const RowFormat& format, const float* values, std::byte* row);
void UnpackRow(const RowFormat& format, const std::byte* row, float* values);

}  // namespace ringlet::quant
