#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ringlet::inline core {

enum class DType { kF32, kBf16, kF16 };

constexpr int64_t BytesOf(DType dtype) { return dtype == DType::kF32 ? 4 : 2; }

// As safetensors spells it.
std::string_view NameOf(DType dtype);
std::optional<DType> DTypeNamed(std::string_view name);

// Narrowing rounds to nearest, ties to even, and keeps NaN.
constexpr float Bf16ToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
constexpr uint16_t FloatToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FC0;
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}
constexpr float F16ToFloat(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t shifted = (bits & 0x7FFFU) << 13;
  if ((bits & 0x7C00) == 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | shifted);
  // The multiplication corrects the exponent's bias and normalises subnormals.
  return std::bit_cast<float>(sign | shifted) * 0x1p112F;
}
uint16_t FloatToF16(float value);

// Element `index` of an array of `dtype`, which need not be aligned.
float LoadElement(DType dtype, const std::byte* array, int64_t index);
void StoreElement(DType dtype, std::byte* array, int64_t index, float value);

}  // namespace ringlet::inline core
