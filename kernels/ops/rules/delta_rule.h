#pragma once

#include "kernels/ops/delta_rule.h"
#include "kernels/ops/rules/activations.h"
#include "kernels/ops/rules/convolution.h"

// What every back end's delta rule computes in the same way.
namespace ringlet::kernels {

// Of one of the rank's value heads, among its key heads.
constexpr int64_t KeyHeadOf(const HeadLayout& heads, int64_t head) {
  return static_cast<int32_t>(heads.queries.begin + head) / static_cast<int32_t>(heads.group) -
         heads.kv.begin;
}

// The factor of an L2 norm.
RINGLET_HOST_DEVICE float InverseLength(float squares) { return 1 / std::sqrt(squares + 1e-6F); }

constexpr bool ForgetsByChannel(const DeltaInputs& inputs) {
  return inputs.forget.cols > inputs.beta.cols;
}

RINGLET_HOST_DEVICE float DecayOf(const DeltaInputs& inputs, int64_t r, int64_t head,
                                  int64_t channel) {
  const int64_t at = ForgetsByChannel(inputs) ? head * inputs.shape.key_dim + channel : head;
  const float logit = inputs.forget.Row(r)[at] + inputs.forget_bias[at];
  const float rate = std::exp(inputs.log_rates[head]);
  return std::exp(inputs.lower_bound < 0 ? inputs.lower_bound * Sigmoid(rate * logit)
                                         : -rate * Softplus(logit));
}

// One tile of one sequence's state, in one batch. The tile is at position `from`, and goes through
// the tokens up to `end`. It is saved when it is at `saved`, if that is past `from`.
struct DeltaPass {
  // `tile` counts through the heads.
  RINGLET_HOST_DEVICE DeltaPass(const DeltaState& state, const SequenceRows& sequences,
                                int64_t sequence, int tile) {
    const auto row_at = [&](int64_t i) {
      const int64_t row = sequences.offsets[i] - sequences.first_row;
      return static_cast<int>(row < 0 ? 0 : row < sequences.rows.size ? row : sequences.rows.size);
    };
    row = row_at(sequence);
    const int rows = row_at(sequence + 1) - row;
    if (rows == 0) return;
    const auto [slot, token, position] = sequences.rows[row];
    const auto tiles = static_cast<int>(state.shape.tiles());
    head = tile / tiles;
    first_value = tile % tiles * DeltaShape::kTileValues;
    values = static_cast<int>(state.shape.value_dim) - first_value;
    if (values > DeltaShape::kTileValues) values = DeltaShape::kTileValues;
    kept = state.states.Row(slot) + tile * state.shape.tile_floats();
    length = state.lengths.Row(slot) + tile;
    first = position;
    from = position == 0 ? 0 : *length;
    end = position + rows;
    saved = std::max(from, end - static_cast<int>(state.tokens.kept));
  }

  constexpr bool empty() const { return end == 0; }

  RINGLET_HOST_DEVICE const float* TokenAt(const DeltaState& state, const SequenceRows& sequences,
                                           int position) const {
    const std::byte* token =
        RecentRow(state.tokens, sequences.rows, row, position, 4 * state.tokens.format.width);
    return reinterpret_cast<const float*>(token) + head * state.shape.floats();
  }

  // Of y, for a position from `first` on.
  constexpr float* OutputAt(Matrix<float> y, const DeltaShape& shape, int position) const {
    return y.Row(row + position - first) + head * shape.value_dim + first_value;
  }

  int head = 0;
  int first_value = 0;
  int values = 0;
  float* kept = nullptr;      // [key_dim, kTileValues]. It means nothing if `from` is 0.
  int32_t* length = nullptr;  // To be set to `saved`.
  int row = 0;                // The sequence's first in the batch...
  int first = 0;              // ...and its position.
  int from = 0;
  int saved = 0;
  int end = 0;
};

}  // namespace ringlet::kernels
