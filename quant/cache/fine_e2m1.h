#pragma once

#include "quant/cache/code.h"

namespace ringlet::quant {

// FP4 under E4M3 scales, as in DeepSeek-V4.1's compressed KV.
template <>
struct RowCodeTraits<RowCode::kFineE2m1> {
  static constexpr int kBits = 4;

  static constexpr uint8_t ScaleFor(float largest) {
    return FloatToE4m3(std::max(largest / kLargestE2m1, 0x1p-9F));
  }
  static float Scale(uint8_t byte) { return kE4m3.of[byte]; }
  static uint8_t Encode(float value) { return FloatToE2m1(value); }
  static float Decode(uint8_t code) { return kE2m1[code]; }
};

}  // namespace ringlet::quant
