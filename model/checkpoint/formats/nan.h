#pragma once

#include <cstring>

#include "quant/packed_matrix.h"

namespace ringlet::model {

inline constexpr std::string_view kHasNan = "has a value that is not a number";

// Whether the magnitude of any Element, taken as bits, is above `largest`. A NaN in a router would
// change the top-k experts and show nowhere else.
template <class Element>
bool HasBitsAbove(const quant::Plane& plane, Element largest) {
  constexpr Element kSign = 1U << (8 * sizeof(Element) - 1);
  constexpr uint64_t kOnes = ~uint64_t{0} / static_cast<Element>(~0U);
  const uint64_t nudge = (kSign - 1 - largest) * kOnes;  // It makes just those carry into the sign.
  uint64_t carries = 0;
  const auto look = [&](const std::byte* bytes, int64_t count) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, count);
    carries |= (word & (kSign - 1) * kOnes) + nudge;
  };
  for (int64_t r = 0; r < plane.rows; ++r) {
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + 8 <= plane.row_bytes; i += 8) look(plane.Row(r) + i, 8);
    if (i < plane.row_bytes) look(plane.Row(r) + i, plane.row_bytes - i);
  }
  return (carries & kSign * kOnes) != 0;
}

inline constexpr std::string_view kScaleNotFinite = "has a scale that is not finite";

inline bool AreFinite(const quant::Plane& values, DType dtype) {
  if (dtype == DType::kF32) return !HasBitsAbove<uint32_t>(values, 0x7F7FFFFF);
  return !HasBitsAbove<uint16_t>(values, dtype == DType::kBf16 ? 0x7F7F : 0x7BFF);
}

inline bool HasNan(const quant::Plane& values, DType dtype) {
  if (dtype == DType::kF32) return HasBitsAbove<uint32_t>(values, 0x7F800000);
  return HasBitsAbove<uint16_t>(values, dtype == DType::kBf16 ? 0x7F80 : 0x7C00);
}

}  // namespace ringlet::model
