#pragma once

#include "quant/small_floats.h"

namespace ringlet::quant {

// How the channels of a KV cache row are quantised, in blocks with a scale byte each.
enum class RowCode : uint8_t {
  kE4m3,      // With E8M0 scales.
  kE2m1,      // With E8M0 scales.
  kFineE2m1,  // With E4M3 scales.
  kCount,
};

// A code's traits and its reference codec. Its file specialises this with:
//
//   kBits                         Of a code: 4 or 8.
//   ScaleFor(largest)             The scale byte of a block, from its largest magnitude.
//   Scale(byte)                   What that byte stands for.
//   Encode(value), Decode(code)   For a value that has been divided by the scale.
template <RowCode>
struct RowCodeTraits;

}  // namespace ringlet::quant
