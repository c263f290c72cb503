#pragma once

#include "core/host_device.h"
#include "kernels/ops/convolution.h"
#include "kernels/ops/rules/kv_cache.h"

namespace ringlet::kernels {

// A filter, with the inputs that it reads for one row.
class ConvTaps {
 public:
  RINGLET_HOST_DEVICE ConvTaps(const ShortConv& conv, DeviceSpan<const TokenRow> rows, int64_t r)
      : weights_(conv.weights.data), taps_(static_cast<int>(conv.taps)) {
    for (int tap = 0; tap < ShortConv::kMostTaps; ++tap) {
      const int64_t position = rows[r].position - (taps_ - 1 - tap) * conv.dilation;
      if (tap >= taps_ || position < 0) continue;
      inputs_[tap] = reinterpret_cast<const float*>(
          RecentRow(conv.inputs, rows, r, position, 4 * conv.inputs.format.width));
    }
  }

  // Before the SiLU.
  constexpr float operator()(int64_t channel) const {
    float sum = 0;
    for (int tap = 0; tap < ShortConv::kMostTaps; ++tap) {
      if (inputs_[tap] != nullptr) sum += weights_[channel * taps_ + tap] * inputs_[tap][channel];
    }
    return sum;
  }

 private:
  const float* weights_;
  int taps_;
  const float* inputs_[ShortConv::kMostTaps] = {};
};

}  // namespace ringlet::kernels
