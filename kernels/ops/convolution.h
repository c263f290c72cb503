#pragma once

#include "kernels/ops/kv_cache.h"

namespace ringlet::kernels {

// A causal filter over the tokens for each channel, and then SiLU. Zeros precede a sequence.
struct ShortConv {
  static constexpr int kMostTaps = 4;

  SlidingWindow inputs;             // F32.
  DeviceSpan<const float> weights;  // [channels, taps], the oldest token's first.
  int64_t taps = 0;
  int64_t dilation = 1;
};

}  // namespace ringlet::kernels
