// The gated delta rule. A tile of a state stays in the L1 cache through all of a step's tokens.
#include "kernels/ops/rules/delta_rule.h"

#include <array>

#include "kernels/cpu/cpu_backend.h"

namespace ringlet::kernels {
namespace {

void Filter(const Simd& simd, const ConvTaps& taps, int64_t head, int64_t width, float* y) {
  std::array<float, quant::kMaxRowWidth> open;
  for (int64_t i = 0; i < width; ++i) y[i] = taps(head * width + i);
  simd.sigmoid(1, y, width, open.data());
  for (int64_t i = 0; i < width; ++i) y[i] *= open[i];
}

void ScaleToLength(const Simd& simd, float* x, int64_t width, float length) {
  float squares = 0;
  simd.dots({x, 1, width}, {x, 1, width}, width, &squares, 1);
  simd.scale(length * InverseLength(squares), x, width, x);
}

void Decays(const Simd& simd, const DeltaInputs& inputs, int64_t r, int64_t head, float* y) {
  const int64_t width = inputs.shape.key_dim;
  if (!ForgetsByChannel(inputs)) {
    std::fill_n(y, width, DecayOf(inputs, r, head, 0));
  } else if (inputs.lower_bound < 0) {
    simd.combine(1, inputs.forget.Row(r) + head * width, 1, &inputs.forget_bias[head * width],
                 width, y);
    simd.sigmoid(std::exp(inputs.log_rates[head]), y, width, y);
    simd.scale(inputs.lower_bound, y, width, y);
    simd.sum_exp(y, 0, 1, width, y);
  } else {
    for (int64_t i = 0; i < width; ++i) y[i] = DecayOf(inputs, r, head, i);
  }
}

void PrepareDelta(CpuBackend& cpu, const DeltaInputs& inputs, DeviceSpan<const TokenRow> rows,
                  Matrix<float> y) {
  const DeltaShape& shape = inputs.shape;
  const Simd& simd = cpu.simd();
  const int64_t heads = inputs.heads.queries.size();
  cpu.ForRows(y.rows * heads, [&](int64_t task) {
    const int64_t r = task / heads;
    const int64_t head = task % heads;
    float* token = y.Row(r) + head * shape.floats();
    float* key = token + shape.key_at();
    Filter(simd, {inputs.queries, rows, r}, KeyHeadOf(inputs.heads, head), shape.key_dim, token);
    Filter(simd, {inputs.keys, rows, r}, KeyHeadOf(inputs.heads, head), shape.key_dim, key);
    Filter(simd, {inputs.values, rows, r}, head, shape.value_dim, token + shape.value_at());
    ScaleToLength(simd, token, shape.key_dim, 1 / std::sqrt(static_cast<float>(shape.key_dim)));
    ScaleToLength(simd, key, shape.key_dim, 1);
    Decays(simd, inputs, r, head, token + shape.decay_at());
    std::fill(token + shape.beta_at(), token + shape.floats(), 0.0F);
    token[shape.beta_at()] = Sigmoid(inputs.beta.Row(r)[head]);
  });
}

void DeltaRule(CpuBackend& cpu, const DeltaState& state, const SequenceRows& sequences,
               Matrix<float> y) {
  const DeltaShape& shape = state.shape;
  const int64_t tiles = state.lengths.cols;
  cpu.pool().For((sequences.offsets.size - 1) * tiles, [&](int64_t task) {
    const DeltaPass pass(state, sequences, task / tiles, static_cast<int>(task % tiles));
    if (pass.empty()) return;
    if (pass.from == 0) std::fill_n(pass.kept, shape.tile_floats(), 0.0F);
    alignas(64) std::array<float, DeltaShape::kMostKeyDim * DeltaShape::kTileValues> ahead;
    std::array<float, DeltaShape::kTileValues> value{};
    std::array<float, DeltaShape::kTileValues> output;
    for (int position = pass.from; position < pass.end; ++position) {
      if (position == pass.saved) std::copy_n(pass.kept, shape.tile_floats(), ahead.data());
      const float* token = pass.TokenAt(state, sequences, position);
      std::copy_n(token + shape.value_at() + pass.first_value, pass.values, value.data());
      cpu.simd().delta(token, shape.key_dim, value.data(), token[shape.beta_at()],
                       position < pass.saved ? pass.kept : ahead.data(), output.data());
      if (position >= pass.first)
        std::copy_n(output.data(), pass.values, pass.OutputAt(y, shape, position));
    }
    *pass.length = pass.saved;
  });
}

}  // namespace

void BindDeltaRule(CpuBackend& cpu) {
  cpu.PrepareDelta.Bind(PrepareDelta, cpu);
  cpu.DeltaRule.Bind(DeltaRule, cpu);
}

}  // namespace ringlet::kernels
