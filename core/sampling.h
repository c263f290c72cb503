#pragma once

#include <cstdint>

namespace ringlet::inline core {

// The most of the likeliest tokens that can be listed beside a drawn or scored one.
inline constexpr int32_t kMaxTopLogprobs = 20;

// How a sequence's next token is drawn. Its logits are steered, and then the filters apply in the
// order of the fields.
struct Sampling {
  float temperature = 1;  // 0 takes the likeliest token, and the filters have no effect.
  int32_t top_k = 0;      // Keeps the k likeliest, and any that tie with the last. 0 keeps all.
  float top_p = 1;        // Keeps the fewest likeliest that hold this share, and ties too.
  float min_p = 0;        // Keeps those at least this likely, relative to the likeliest.
  uint64_t seed = 0;

  // Steering, after each token's own bias.
  float repetition_penalty = 1;  // Lowers by this factor the tokens that the sequence has.
  float presence_penalty = 0;    // Taken once from each token that has been drawn...
  float frequency_penalty = 0;   // ...and this for every time that it has.
  int32_t min_length = 0;        // No stop token is drawn for an earlier position.
  bool biased = false;           // Some token has a bias.

  constexpr bool penalised() const {
    return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0;
  }
  constexpr bool processed() const { return penalised() || min_length > 0 || biased; }
  constexpr bool greedy() const { return temperature == 0; }
  constexpr bool uses_top_k() const { return !greedy() && top_k > 0; }
  constexpr bool uses_top_p() const { return !greedy() && top_p < 1; }
  constexpr bool uses_min_p() const { return !greedy() && min_p > 0; }
  bool operator==(const Sampling&) const = default;
};

// What steering knows of one token of the vocabulary in one sequence.
struct PenaltyState {
  float bias = 0;
  uint16_t output_count = 0;  // It stops at its largest value.
  bool in_prompt = false;
  bool stops = false;
};

struct ScoredToken {
  static constexpr int32_t kNone = -1;

  int32_t id = 0;
  float logprob = 0;  // Of the model's own distribution, before steering, temperature and filters.
  bool operator==(const ScoredToken&) const = default;
};

}  // namespace ringlet::inline core
