#include "kernels/ops/rules/delta_rule.h"

#include <vector>

#include "kernels/reference/reference_backend.h"

namespace ringlet::kernels {
namespace {

void FilterHead(const ConvTaps& taps, int64_t head, std::span<float> y) {
  for (size_t i = 0; i < y.size(); ++i)
    y[i] = Silu(taps(static_cast<int64_t>(head * y.size() + i)));
}

void ScaleToLength(std::span<float> x, double length) {
  double squares = 0;
  for (const double value : x) squares += value * value;
  for (float& value : x)
    value = static_cast<float>(length * value * InverseLength(static_cast<float>(squares)));
}

void PrepareDelta(ReferenceBackend&, const DeltaInputs& inputs, DeviceSpan<const TokenRow> rows,
                  Matrix<float> y) {
  const DeltaShape& shape = inputs.shape;
  for (int64_t r = 0; r < y.rows; ++r) {
    for (int64_t head = 0; head < inputs.heads.queries.size(); ++head) {
      const std::span token(y.Row(r) + head * shape.floats(), shape.floats());
      std::ranges::fill(token, 0.0F);
      const std::span query = token.first(shape.key_dim);
      const std::span key = token.subspan(shape.key_at(), shape.key_dim);
      FilterHead({inputs.queries, rows, r}, KeyHeadOf(inputs.heads, head), query);
      FilterHead({inputs.keys, rows, r}, KeyHeadOf(inputs.heads, head), key);
      FilterHead({inputs.values, rows, r}, head, token.subspan(shape.value_at(), shape.value_dim));
      ScaleToLength(query, 1 / std::sqrt(shape.key_dim));
      ScaleToLength(key, 1);
      for (int64_t i = 0; i < shape.key_dim; ++i)
        token[shape.decay_at() + i] = DecayOf(inputs, r, head, i);
      token[shape.beta_at()] = Sigmoid(inputs.beta.Row(r)[head]);
    }
  }
}

// On one value channel's column of a state. Returns its output.
float TakeIn(const float* token, const DeltaShape& shape, int64_t channel,
             std::vector<float>& column) {
  const float* key = token + shape.key_at();
  const float* decay = token + shape.decay_at();
  double recalled = 0;
  for (int64_t i = 0; i < shape.key_dim; ++i) recalled += double{decay[i]} * column[i] * key[i];
  const double delta = token[shape.beta_at()] * (token[shape.value_at() + channel] - recalled);
  double output = 0;
  for (int64_t i = 0; i < shape.key_dim; ++i) {
    column[i] = static_cast<float>(double{decay[i]} * column[i] + key[i] * delta);
    output += double{column[i]} * token[i];
  }
  return static_cast<float>(output);
}

void DeltaRule(ReferenceBackend&, const DeltaState& state, const SequenceRows& sequences,
               Matrix<float> y) {
  const DeltaShape& shape = state.shape;
  for (int64_t sequence = 0; sequence + 1 < sequences.offsets.size; ++sequence) {
    for (int tile = 0; tile < state.lengths.cols; ++tile) {
      const DeltaPass pass(state, sequences, sequence, tile);
      if (pass.empty()) continue;
      for (int c = 0; c < pass.values; ++c) {
        const Matrix<float> kept{pass.kept + c, shape.key_dim, DeltaShape::kTileValues};
        std::vector<float> column(shape.key_dim);
        for (int64_t i = 0; pass.from > 0 && i < kept.rows; ++i) column[i] = *kept.Row(i);
        for (int position = pass.from; position < pass.end; ++position) {
          const float output =
              TakeIn(pass.TokenAt(state, sequences, position), shape, pass.first_value + c, column);
          if (position >= pass.first) pass.OutputAt(y, shape, position)[c] = output;
          for (int64_t i = 0; position + 1 == pass.saved && i < kept.rows; ++i)
            *kept.Row(i) = column[i];
        }
      }
      *pass.length = pass.saved;
    }
  }
}

}  // namespace

void BindDeltaRule(ReferenceBackend& host) {
  host.PrepareDelta.Bind(PrepareDelta, host);
  host.DeltaRule.Bind(DeltaRule, host);
}

}  // namespace ringlet::kernels
