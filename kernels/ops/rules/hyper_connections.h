#pragma once

#include <algorithm>
#include <cmath>

#include "core/host_device.h"
#include "kernels/ops/hyper_connections.h"
#include "kernels/ops/rules/activations.h"

// What every back end's hyper-connections compute in the same way.
namespace ringlet::kernels {

// Coefficient `index`, from its projection of the normed residual. Those of the mixing matrix are
// left as logits.
RINGLET_HOST_DEVICE float HcCoefficient(const HcWeights& weights, int64_t index, float projected) {
  const int64_t kind = std::min<int64_t>(index / weights.hc_mult, 2);
  const float z = weights.scale[kind] * projected + weights.base[index];
  return kind == 0 ? Sigmoid(z) + weights.epsilon : kind == 1 ? 2 * Sigmoid(z) : z;
}

// Divides `n` values that lie `along` apart by their sum plus `epsilon`.
constexpr void DivideBySum(float* line, int64_t n, int64_t along, float epsilon) {
  float sum = 0;
  for (int64_t i = 0; i < n; ++i) sum += line[i * along];
  for (int64_t i = 0; i < n; ++i) line[i * along] /= sum + epsilon;
}

// Turns a row of logits into its softmax plus `epsilon`.
RINGLET_HOST_DEVICE void BeginSinkhorn(float* row, int64_t n, float epsilon) {
  const float largest = *std::max_element(row, row + n);
  for (int64_t j = 0; j < n; ++j) row[j] = std::exp(row[j] - largest);
  DivideBySum(row, n, 1, 0);
  for (int64_t j = 0; j < n; ++j) row[j] += epsilon;
}

// How much of Engram's value a copy of the residual takes, from their normed and scaled dot
// product.
RINGLET_HOST_DEVICE float EngramGateOf(float match) {
  return Sigmoid(std::copysign(std::sqrt(std::max(std::fabs(match), 1e-6F)), match));
}

}  // namespace ringlet::kernels
