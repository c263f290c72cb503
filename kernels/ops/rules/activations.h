#pragma once

#include <algorithm>
#include <cmath>

#include "core/host_device.h"
#include "kernels/ops/glu.h"

namespace ringlet::kernels {

RINGLET_HOST_DEVICE float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
RINGLET_HOST_DEVICE float Silu(float x) { return x / (1 + std::exp(-x)); }
RINGLET_HOST_DEVICE float Softplus(float x) {
  return std::max(x, 0.0F) + std::log1p(std::exp(-std::fabs(x)));
}

// The two factors of a Glu. Both keep NaN.
template <class T>
RINGLET_HOST_DEVICE T GateFactor(const Glu& glu, T gate) {
  if (glu.is_situ()) return glu.gate_cap * std::tanh(gate / glu.gate_cap) / (1 + std::exp(-gate));
  if (gate > glu.limit) gate = glu.limit;
  return gate / (1 + std::exp(-gate));
}

template <class T>
RINGLET_HOST_DEVICE T UpFactor(const Glu& glu, T up) {
  if (glu.is_situ()) return glu.up_cap * std::tanh(up / glu.up_cap);
  return up > glu.limit ? glu.limit : up < -glu.limit ? -glu.limit : up;
}

}  // namespace ringlet::kernels
