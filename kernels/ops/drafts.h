#pragma once

#include <cstdint>

#include "core/sampling.h"
#include "kernels/ops/op.h"
#include "kernels/ops/rows.h"

namespace ringlet::kernels {

// Prompt lookup. Tokens are kept by KV cache page, so a hit in the prefix cache has them too.
struct NgramLookup {
  Matrix<int32_t> tokens;  // [pages, kPageTokens]
  int32_t shortest_match = 0;
  int32_t longest_match = 0;
};

// A draft model's guesses for some sequences, by place and within that by sequence.
struct Guesses {
  DeviceSpan<const int32_t> slots;
  DeviceSpan<const ScoredToken> tokens;
  // A guess's confidence is `projection` . (its row of `hidden`, then its row of `previous`).
  Matrix<const float> hidden;
  Matrix<const float> previous;
  DeviceSpan<const float> projection;
  const float* least_chance = nullptr;
};

// The tokens that follow a step's rows. Each of `next` is one, or Sampled(i) for chosen[i].
struct NextTokens {
  static constexpr int32_t Sampled(int32_t request) { return ~request; }

  DeviceSpan<const int32_t> next;
  DeviceSpan<const ScoredToken> chosen;
};

// Speculative decoding: what fills Sequences::drafts.
struct DraftOps : virtual OpTable {
  // Stores the tokens of the rows that are not idle.
  Op<void(const NgramLookup& lookup, DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages)>
      RecordTokens{this, "RecordTokens"};

  // Drafts what followed the longest earlier match of each sequence's end, or the latest of those.
  Op<void(const NgramLookup& lookup, DeviceSpan<const int32_t> slots, const Sequences& sequences)>
      LookUpDrafts{this, "LookUpDrafts"};

  // Drafts each sequence's guesses for as long as the product of their confidences' sigmoids, which
  // is the chance that all are accepted, is at least `least_chance`.
  Op<void(const Guesses& guesses, DeviceSpan<float> confidences, const Sequences& sequences)>
      KeepConfident{this, "KeepConfident"};

  // y = the rows, each with its next token. One whose sample does not count becomes idle.
  Op<void(DeviceSpan<const TokenRow> rows, const NextTokens& tokens, DeviceSpan<TokenRow> y)>
      FollowRows{this, "FollowRows"};

  // kept[slot] = the row of x at the last position of the slot's length, where `rows` has that.
  Op<void(TypedInput x, DeviceSpan<const TokenRow> rows, DeviceSpan<const int32_t> lengths,
          Matrix<float> kept)>
      KeepLastRows{this, "KeepLastRows"};
};

}  // namespace ringlet::kernels
