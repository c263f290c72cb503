#pragma once

#include <cstdint>

namespace ringlet::inline core {

// The most top logprobs that a request can ask for.
inline constexpr int32_t kMaxTopLogprobs = 20;

// A sequence's sampling parameters, which reach the workers by reflection. Logits processing comes
// first, and then the filters apply in the order of the members.
struct Sampling {
  float temperature = 1;  // 0 is greedy, and the filters then have no effect.
  int32_t top_k = 0;      // Keeps the k likeliest, and any that tie with the last. 0 keeps all.
  float top_p = 1;        // Keeps the smallest set with this much probability, and ties too.
  float min_p = 0;        // Keeps those at least this likely, relative to the likeliest.
  uint64_t seed = 0;

  // Logits processing, after the logit bias.
  float repetition_penalty = 1;  // A factor against every token of the prompt and the output.
  float presence_penalty = 0;    // Subtracted once from the logit of each token in the output.
  float frequency_penalty = 0;   // Subtracted once for each time that it is there.
  int32_t min_length = 0;        // No stop token is sampled at an earlier position.
  bool biased = false;           // The request has a logit bias.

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

// What logits processing needs to know of one token of the vocabulary in one sequence.
struct PenaltyState {
  float bias = 0;
  uint16_t output_count = 0;  // Saturates.
  bool in_prompt = false;
  bool stops = false;
};

struct ScoredToken {
  static constexpr int32_t kNone = -1;

  int32_t id = 0;
  float logprob = 0;  // Of the raw logits: before logits processing, temperature and filters.
  bool operator==(const ScoredToken&) const = default;
};

}  // namespace ringlet::inline core
