// Hyper-connections (mHC), and Engram's gate into the residual's copies.
#include "kernels/ops/rules/hyper_connections.h"

#include <array>
#include <cmath>

#include "core/tiles.h"
#include "core/units.h"
#include "kernels/host/host_backend.h"

namespace ringlet::kernels {
namespace {

void DivideBySums(float* matrix, int64_t n, int64_t across, int64_t along, float epsilon) {
  for (int64_t line = 0; line < n; ++line) DivideBySum(matrix + line * across, n, along, epsilon);
}

// From logits to a matrix whose rows and columns each sum to nearly 1.
void Sinkhorn(float* matrix, int64_t n, int64_t iterations, float epsilon) {
  for (int64_t row = 0; row < n; ++row) BeginSinkhorn(matrix + row * n, n, epsilon);
  for (int64_t round = 0; round < iterations; ++round) {
    if (round > 0) DivideBySums(matrix, n, n, 1, epsilon);
    DivideBySums(matrix, n, 1, n, epsilon);
  }
}

float InverseRms(HostBackend& host, const float* x, int64_t count, float epsilon) {
  float squares = 0;
  host.Dots({x, 1, count}, {x, 1, count}, {&squares, 1, 1});
  return 1 / std::sqrt(squares / static_cast<float>(count) + epsilon);
}

void HcCoefficients(HostBackend& host, Matrix<const float> residual, const HcWeights& weights,
                    Matrix<float> coefficients) {
  // A few rows and a few outputs to a task, so that even one row is shared among the threads.
  constexpr int64_t kRows = 6;
  constexpr int64_t kOutputs = 4;
  const int64_t outputs = weights.base.size;
  const int64_t pieces = DivideUp(outputs, kOutputs);
  host.ForEach(DivideUp(residual.rows, kRows) * pieces, [&](int64_t task) {
    const int64_t r = task / pieces * kRows;
    const int64_t first = task % pieces * kOutputs;
    host.Dots({residual.Row(r), std::min(kRows, residual.rows - r), residual.cols},
              {&weights.function[first * residual.cols], std::min(kOutputs, outputs - first),
               residual.cols},
              {coefficients.Row(r) + first, 0, coefficients.cols});
  });
  const int64_t n = weights.hc_mult;
  host.ForEach(residual.rows, [&](int64_t r) {
    float* z = coefficients.Row(r);
    const float norm = InverseRms(host, residual.Row(r), residual.cols, weights.norm_epsilon);
    for (int64_t i = 0; i < outputs; ++i) z[i] = HcCoefficient(weights, i, z[i] * norm);
    if (outputs > n) Sinkhorn(z + 2 * n, n, weights.iterations, weights.epsilon);
  });
}

void HcPost(HostBackend& host, Matrix<float> residual, Matrix<const float> update,
            Matrix<const float> coefficients) {
  constexpr int64_t kStretch = 256;
  const int64_t hidden = update.cols;
  const int64_t n = residual.cols / hidden;
  host.ForEach(residual.rows, [&](int64_t r) {
    if (coefficients.cols == 0) {
      for (int64_t j = 0; j < n; ++j)
        std::copy_n(update.Row(r), hidden, residual.Row(r) + j * hidden);
      return;
    }
    const float* post = coefficients.Row(r) + n;
    const float* mix = post + n;
    std::array<std::array<float, kStretch>, kMaxHcMult> mixed;
    for (int64_t first = 0; first < hidden; first += kStretch) {
      const int64_t count = std::min(kStretch, hidden - first);
      float* x = residual.Row(r) + first;
      for (int64_t j = 0; j < n; ++j) {
        float* sum = mixed[j].data();
        host.Combine(post[j], update.Row(r) + first, mix[j], x, count, sum);
        for (int64_t i = 1; i < n; ++i)
          host.Combine(mix[i * n + j], x + i * hidden, 1, sum, count, sum);
      }
      for (int64_t j = 0; j < n; ++j) std::copy_n(mixed[j].data(), count, x + j * hidden);
    }
  });
}

void HcPre(HostBackend& host, Matrix<const float> residual, Matrix<const float> coefficients,
           DeviceSpan<const float> norm, float epsilon, Matrix<float> y) {
  host.ForEach(y.rows, [&](int64_t r) {
    const float* sum = residual.Row(r);
    for (int64_t i = 0; coefficients.cols > 0 && i < residual.cols / y.cols; ++i) {
      host.Combine(coefficients.Row(r)[i], residual.Row(r) + i * y.cols, i == 0 ? 0 : 1, sum,
                   y.cols, y.Row(r));
      sum = y.Row(r);
    }
    if (norm.size > 0) {
      host.Normalise(sum, norm.data, epsilon, y.cols, y.Row(r));
    } else if (sum != y.Row(r)) {
      std::copy_n(sum, y.cols, y.Row(r));
    }
  });
}

void HcMean(HostBackend& host, Matrix<const float> residual, int64_t hidden, Matrix<float> y,
            int64_t first_column) {
  const float share = static_cast<float>(hidden) / static_cast<float>(residual.cols);
  host.ForEach(residual.rows, [&](int64_t r) {
    float* mean = y.Row(r) + first_column;
    std::fill_n(mean, hidden, 0.0F);
    for (int64_t first = 0; first < residual.cols; first += hidden)
      host.Combine(share, residual.Row(r) + first, 1, mean, hidden, mean);
  });
}

void EngramGate(HostBackend& host, Matrix<float> residual, Matrix<float> memory,
                DeviceSpan<const float> query_weight, DeviceSpan<const float> key_weight,
                float epsilon) {
  const int64_t hidden = memory.cols - residual.cols;
  host.ForEach(residual.rows, [&](int64_t r) {
    for (int64_t first = 0; first < residual.cols; first += hidden) {
      float* copy = residual.Row(r) + first;
      float* key = memory.Row(r) + first;
      host.Normalise(key, &key_weight[first], epsilon, hidden, key);
      for (int64_t i = 0; i < hidden; ++i) key[i] *= query_weight[first + i];
      float match = 0;
      host.Dots({copy, 1, hidden}, {key, 1, hidden}, {&match, 1, 1});
      match *= InverseRms(host, copy, hidden, epsilon) / std::sqrt(static_cast<float>(hidden));
      const float gate = EngramGateOf(match);
      const float* value = memory.Row(r) + residual.cols;
      host.Combine(gate, value, 1, copy, hidden, copy);
      host.Combine(gate, value, 0, value, hidden, key);
    }
  });
}

}  // namespace

void BindHyperConnections(HostBackend& host) {
  host.HcCoefficients.Bind(HcCoefficients, host);
  host.HcPost.Bind(HcPost, host);
  host.HcPre.Bind(HcPre, host);
  host.HcMean.Bind(HcMean, host);
  host.EngramGate.Bind(EngramGate, host);
}

}  // namespace ringlet::kernels
