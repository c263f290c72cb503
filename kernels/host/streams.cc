// Gated streams, and the mix over depth.
#include <array>
#include <cmath>

#include "core/tiles.h"
#include "kernels/host/host_backend.h"
#include "kernels/ops/rules/activations.h"
#include "kernels/ops/rules/convolution.h"

namespace ringlet::kernels {
namespace {

// Channels that are worked on at one time, on the stack.
constexpr int64_t kStreamStretch = 512;

void NormStreams(HostBackend& host, Matrix<const float> x, int64_t width,
                 DeviceSpan<const float> weight, float epsilon, Matrix<float> y,
                 int64_t first_column) {
  host.ForEach(x.rows, [&](int64_t r) {
    for (int64_t first = 0; first < weight.size; first += width) {
      host.Normalise(x.Row(r) + first, &weight[first], epsilon, width,
                     y.Row(r) + first_column + first);
    }
  });
}

void MixStreams(HostBackend& host, Matrix<const float> x, Matrix<const float> gates,
                Matrix<float> y) {
  const float share = static_cast<float>(y.cols) / static_cast<float>(x.cols);
  host.ForEach(y.rows, [&](int64_t r) {
    std::fill_n(y.Row(r), y.cols, 0.0F);
    std::array<float, kStreamStretch> gated;
    for (int64_t stream = 0; stream < x.cols; stream += y.cols) {
      for (int64_t first = 0; first < y.cols; first += kStreamStretch) {
        const int64_t count = std::min(kStreamStretch, y.cols - first);
        host.Sigmoids(gates.Row(r) + stream + first, count, gated.data());
        for (int64_t i = 0; i < count; ++i) gated[i] *= x.Row(r)[stream + first + i];
        host.Combine(share, gated.data(), 1, y.Row(r) + first, count, y.Row(r) + first);
      }
    }
  });
}

void AddToStreams(HostBackend& host, Matrix<float> residual, Matrix<const float> update,
                  Matrix<const float> gates) {
  host.ForEach(residual.rows, [&](int64_t r) {
    for (int64_t i = 0; i < gates.cols; ++i) {
      float* stream = residual.Row(r) + i * update.cols;
      host.Combine(2 * Sigmoid(gates.Row(r)[i]), update.Row(r), 1, stream, update.cols, stream);
    }
  });
}

void AddConvolved(HostBackend& host, const ShortConv& conv, DeviceSpan<const TokenRow> rows,
                  int64_t first_row, Matrix<float> y) {
  host.ForEach(y.rows, [&](int64_t r) {
    const ConvTaps taps(conv, rows, first_row + r);
    for (int64_t i = 0; i < y.cols; ++i) y.Row(r)[i] += Silu(taps(i));
  });
}

float DepthScore(HostBackend& host, const float* entry, const DepthMix& mix, float* spare) {
  const int64_t hidden = mix.norm.size;
  host.Normalise(entry, mix.score_norm.data, mix.epsilon, hidden, spare);
  float score = 0;
  host.Dots({spare, 1, hidden}, {mix.projection.data, 1, hidden}, {&score, 1, 1});
  return score;
}

void MixDepths(HostBackend& host, Matrix<float> residual, Matrix<float> update, const DepthMix& mix,
               Matrix<float> y) {
  const int64_t hidden = y.cols;
  host.ForEach(y.rows, [&](int64_t r) {
    const auto entry = [&](int64_t i) { return residual.Row(r) + i * hidden; };
    if (mix.starts) std::fill_n(entry(mix.entry), hidden, 0.0F);
    host.Combine(1, update.Row(r), 1, entry(mix.entry), hidden, entry(mix.entry));

    std::array<float, kMaxDepthEntries> storage;
    const std::span odds = std::span(storage).first(mix.entry + 1);
    for (int64_t i = 0; i <= mix.entry; ++i) odds[i] = DepthScore(host, entry(i), mix, y.Row(r));
    const float largest = std::ranges::max(odds);
    float total = 0;
    for (float& each : odds) total += each = std::exp(each - largest);

    std::fill_n(y.Row(r), hidden, 0.0F);
    for (int64_t i = 0; i <= mix.entry; ++i)
      host.Combine(odds[i] / total, entry(i), 1, y.Row(r), hidden, y.Row(r));
    host.Normalise(y.Row(r), mix.norm.data, mix.epsilon, hidden, y.Row(r));
  });
}

}  // namespace

void BindStreams(HostBackend& host) {
  host.NormStreams.Bind(NormStreams, host);
  host.MixStreams.Bind(MixStreams, host);
  host.AddToStreams.Bind(AddToStreams, host);
  host.AddConvolved.Bind(AddConvolved, host);
  host.MixDepths.Bind(MixDepths, host);
}

}  // namespace ringlet::kernels
