#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "quant/small_floats.h"

namespace ringlet::quant {

// How a row of a cache or a lookup table is packed: the codes of its leading channels, a scale byte
// for each block of them, and then the other channels as plain values.
struct RowFormat {
  enum class Code : uint8_t {
    kE4m3,      // With E8M0 scales.
    kE2m1,      // With E8M0 scales.
    kFineE2m1,  // With E4M3 scales.
  };

  int64_t width = 0;
  DType dtype = DType::kF32;  // Of the plain values.
  int64_t coded = 0;          // Channels. The last block may be short.
  Code code = Code::kE4m3;
  int64_t block = 32;  // Even.

  constexpr int64_t code_bytes() const { return code == Code::kE4m3 ? coded : (coded + 1) / 2; }
  constexpr int64_t scale_bytes() const { return (coded + block - 1) / block; }
  constexpr int64_t bytes() const {
    return code_bytes() + scale_bytes() + (width - coded) * BytesOf(dtype);
  }
};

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
  if (code == RowFormat::Code::kE4m3) return CeilingToE8m0(std::max(largest, 1e-4F) / kLargestE4m3);
  if (code == RowFormat::Code::kE2m1)
    return CeilingToE8m0(std::max(largest / kLargestE2m1, 0x1p-126F));
  return FloatToE4m3(std::max(largest / kLargestE2m1, 0x1p-9F));
}

// Rounds as DeepSeek's models were trained to. A block that is not finite unpacks as NaN.
void PackRow(const RowFormat& format, const float* values, std::byte* row);
void UnpackRow(const RowFormat& format, const std::byte* row, float* values);

}  // namespace ringlet::quant
