#include "core/dtype.h"

#include <array>
#include <cmath>
#include <cstring>

namespace ringlet::inline core {

std::string_view NameOf(DType dtype) {
  constexpr std::array kNames = {"F32", "BF16", "F16"};
  return kNames.at(static_cast<size_t>(dtype));
}

std::optional<DType> DTypeNamed(std::string_view name) {
  for (const DType dtype : {DType::kF32, DType::kBf16, DType::kF16}) {
    if (NameOf(dtype) == name) return dtype;
  }
  return std::nullopt;
}

uint16_t FloatToF16(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::fabs(value);
  if (std::isnan(value)) return 0x7E00;
  if (size >= 65520.0F) return sign | 0x7C00;
  if (size < 0x1p-14F) return sign | static_cast<uint32_t>(std::nearbyint(size * 0x1p24F));
  const uint32_t bits = std::bit_cast<uint32_t>(size) - (112U << 23);
  return sign | ((bits + 0xFFF + ((bits >> 13) & 1)) >> 13);
}

float LoadElement(DType dtype, const std::byte* array, int64_t index) {
  if (dtype == DType::kF32) {
    float value = 0;
    std::memcpy(&value, array + 4 * index, 4);
    return value;
  }
  uint16_t bits = 0;
  std::memcpy(&bits, array + 2 * index, 2);
  return dtype == DType::kBf16 ? Bf16ToFloat(bits) : F16ToFloat(bits);
}

void StoreElement(DType dtype, std::byte* array, int64_t index, float value) {
  if (dtype == DType::kF32) {
    std::memcpy(array + 4 * index, &value, 4);
    return;
  }
  const uint16_t bits = dtype == DType::kBf16 ? FloatToBf16(value) : FloatToF16(value);
  std::memcpy(array + 2 * index, &bits, 2);
}

}  // namespace ringlet::inline core
