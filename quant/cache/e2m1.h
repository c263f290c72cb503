#pragma once

#include "quant/cache/code.h"

namespace ringlet::quant {

// FP4 under power-of-two scales, as in the indexer's keys.
template <>
struct RowCodeTraits<RowCode::kE2m1> {
  static constexpr int kBits = 4;

  static constexpr uint8_t ScaleFor(float largest) {
    return CeilingToE8m0(std::max(largest / kLargestE2m1, 0x1p-126F));
  }
  static float Scale(uint8_t byte) { return kE8m0.of[byte]; }
  static uint8_t Encode(float value) { return FloatToE2m1(value); }
  static float Decode(uint8_t code) { return kE2m1[code]; }
};

}  // namespace ringlet::quant
