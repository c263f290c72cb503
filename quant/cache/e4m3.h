#pragma once

#include "quant/cache/code.h"

namespace ringlet::quant {

// FP8 under power-of-two scales, as in DeepSeek-V4's KV cache.
template <>
struct RowCodeTraits<RowCode::kE4m3> {
  static constexpr int kBits = 8;

  static constexpr uint8_t ScaleFor(float largest) {
    return CeilingToE8m0(std::max(largest, 1e-4F) / kLargestE4m3);
  }
  static float Scale(uint8_t byte) { return kE8m0.of[byte]; }
  static uint8_t Encode(float value) { return FloatToE4m3(value); }
  static float Decode(uint8_t code) { return kE4m3.of[code]; }
};

}  // namespace ringlet::quant
