#include "kernels/ops/rules/rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/host/host_backend.h"
#include "kernels/ops/rules/fixed_sums.h"

namespace ringlet::kernels {
namespace {

void ResolveRows(HostBackend&, DeviceSpan<TokenRow> rows, const Sequences& sequences) {
  for (TokenRow& row : std::span(rows.data, rows.size)) Resolve(row, sequences);
}

void NarrowToBf16(HostBackend& host, DeviceSpan<const float> x, uint16_t* y) {
  host.AddFloats({{{x.data, false}}}, x.size, y, /*publish_bf16=*/true, nullptr);
}

void WidenBf16(HostBackend& host, const uint16_t* x, DeviceSpan<float> y) {
  host.AddFloats({{{x, true}}}, y.size, nullptr, false, y.data);
}

void RopeCosSin(HostBackend&, DeviceSpan<const TokenRow> rows, DeviceSpan<const float> frequencies,
                float scale, Matrix<float> cos_sin) {
  for (int64_t r = 0; r < rows.size; ++r) {
    for (int64_t i = 0; i < frequencies.size; ++i) {
      // Rounded to F32, as it was when the models were trained.
      const float angle = static_cast<float>(rows[r].position) * frequencies[i];
      cos_sin.Row(r)[i] = scale * std::cos(angle);
      cos_sin.Row(r)[frequencies.size + i] = scale * std::sin(angle);
    }
  }
}

void SumSquares(HostBackend& host, Matrix<const float> x, int64_t head_dim, int64_t first_head,
                Matrix<float> squares, int64_t first_column) {
  host.ForEach(x.rows, [&](int64_t r) {
    for (int64_t h = first_head; h < x.cols / head_dim; ++h) {
      const Matrix<const float> head{x.Row(r) + h * head_dim, 1, head_dim};
      host.Dots(head, head, {squares.Row(r) + first_column + h - first_head, 1, 1});
    }
  });
}

void NormAcrossHeads(HostBackend& host, Matrix<float> x, int64_t head_dim,
                     Matrix<const float> squares, int64_t first_column, int64_t heads,
                     DeviceSpan<const float> weight, float epsilon) {
  host.ForEach(x.rows, [&](int64_t r) {
    const float* first = squares.Row(r) + first_column;
    const float mean =
        std::accumulate(first, first + heads, 0.0F) / static_cast<float>(heads * head_dim);
    const float factor = 1 / std::sqrt(mean + epsilon);
    for (int64_t i = 0; i < x.cols; ++i) x.Row(r)[i] = x.Row(r)[i] * factor * weight[i];
  });
}

void GateRows(HostBackend& host, Matrix<const float> x, const OutputGate& gate, Matrix<float> y) {
  constexpr int64_t kRows = 16;
  host.ForEach(DivideUp(x.rows, kRows), [&](int64_t task) {
    for (int64_t r = task * kRows; r < std::min(x.rows, (task + 1) * kRows); ++r) {
      std::array<float, quant::kMaxRowWidth> normed;
      const float* values = x.Row(r);
      if (gate.norm.size > 0) {
        host.Normalise(values, gate.norm.data, gate.epsilon, x.cols, normed.data());
        values = normed.data();
      }
      const float* logits = gate.logits.Row(r + 1) - x.cols;
      float* gated = y.Row(r);
      host.Sigmoids(logits, x.cols, gated);
      for (int64_t i = 0; i < x.cols; ++i) gated[i] *= values[i] * (gate.silu ? logits[i] : 1);
    }
  });
}

void TakeColumns(HostBackend&, Matrix<const float> x, float scale, Matrix<float> y) {
  for (int64_t r = 0; r < y.rows; ++r) {
    for (int64_t i = 0; i < y.cols; ++i) y.Row(r)[i] = scale * x.Row(r)[i];
  }
}

void WidenSums(HostBackend& host, Matrix<const int64_t> sums, Matrix<float> y) {
  host.ForEach(y.rows, [&](int64_t r) {
    for (int64_t i = 0; i < y.cols; ++i) y.Row(r)[i] = FromFixed(sums.Row(r), y.cols, i);
  });
}

void GatherRows(HostBackend&, Matrix<const float> x, DeviceSpan<const LogitRequest> requests,
                Matrix<float> y) {
  for (int64_t i = 0; i < requests.size; ++i) std::copy_n(x.Row(requests[i].row), x.cols, y.Row(i));
}

}  // namespace

void BindRows(HostBackend& host) {
  host.ResolveRows.Bind(ResolveRows, host);
  host.NarrowToBf16.Bind(NarrowToBf16, host);
  host.WidenBf16.Bind(WidenBf16, host);
  host.RopeCosSin.Bind(RopeCosSin, host);
  host.SumSquares.Bind(SumSquares, host);
  host.NormAcrossHeads.Bind(NormAcrossHeads, host);
  host.GateRows.Bind(GateRows, host);
  host.TakeColumns.Bind(TakeColumns, host);
  host.WidenSums.Bind(WidenSums, host);
  host.GatherRows.Bind(GatherRows, host);
}

}  // namespace ringlet::kernels
