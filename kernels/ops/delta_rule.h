#pragma once

#include "core/units.h"
#include "kernels/ops/attention.h"
#include "kernels/ops/convolution.h"

namespace ringlet::kernels {

// What the recurrence reads of a token, for one value head: its query, its key, the decay of each
// key channel, its value, and beta.
struct DeltaShape {
  static constexpr int kMostKeyDim = 128;
  // A state's value channels do not affect each other. They are kept in tiles of this many.
  static constexpr int kTileValues = 32;

  constexpr int64_t key_at() const { return key_dim; }
  constexpr int64_t decay_at() const { return 2 * key_dim; }
  constexpr int64_t value_at() const { return 3 * key_dim; }
  constexpr int64_t beta_at() const { return value_at() + value_dim; }
  constexpr int64_t floats() const { return RoundUp(beta_at() + 1, 4); }
  constexpr int64_t tiles() const { return DivideUp(value_dim, kTileValues); }
  constexpr int64_t tile_floats() const { return key_dim * kTileValues; }

  int64_t key_dim = 0;
  int64_t value_dim = 0;
};

// A layer's projections, on the rank's heads. The query heads of `heads` are the value heads.
struct DeltaInputs {
  DeltaShape shape;
  HeadLayout heads;
  ShortConv queries;
  ShortConv keys;
  ShortConv values;
  Matrix<const float> forget;  // For each value head: one logit, or one for each key channel.
  DeviceSpan<const float> forget_bias;
  DeviceSpan<const float> log_rates;  // For each value head.
  float lower_bound = 0;              // Of a decay's logarithm. 0 is for a softplus, with none.
  Matrix<const float> beta;           // Logits.
};

// A state cannot be truncated. So it stays `tokens.kept` tokens behind its sequence's end, and
// those wait in the window: a step that rolls them back leaves them out as it catches up.
struct DeltaState {
  DeltaShape shape;
  SlidingWindow tokens;     // F32, as PrepareDelta makes them.
  Matrix<float> states;     // [slots, heads * tiles * key_dim * kTileValues]
  Matrix<int32_t> lengths;  // [slots, heads * tiles]: the tokens that each tile has taken in.
};

// The sequences of a batch. Sequence i has the step's rows [offsets[i], offsets[i + 1]).
struct SequenceRows {
  DeviceSpan<const TokenRow> rows;
  int64_t first_row = 0;  // Of those, in the step.
  DeviceSpan<const int32_t> offsets;
};

// The gated delta rule (linear attention). It is the recurrence itself, in prompts too, so a
// token's bits do not depend on how its sequence was cut into steps.
struct DeltaRuleOps : virtual OpTable {
  // The filters, the L2 norms and the gates, into y [rows, heads * shape.floats()].
  Op<void(const DeltaInputs& inputs, DeviceSpan<const TokenRow> rows, Matrix<float> y)>
      PrepareDelta{this, "PrepareDelta"};

  // For each token: S = decay * S, S += beta * k (v - S^T k)^T, and y = S^T q. A sequence starts
  // with S = 0. y is [rows, heads * value_dim], and its rows of no sequence are left as they are.
  Op<void(const DeltaState& state, const SequenceRows& sequences, Matrix<float> y)> DeltaRule{
      this, "DeltaRule"};
};

}  // namespace ringlet::kernels
