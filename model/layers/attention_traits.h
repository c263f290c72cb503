#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace ringlet::model {

// RoPE.
struct Rotary {
  std::vector<float> frequencies;  // Radians per position, for each pair of channels.
  float scale = 1;                 // Multiplies the cosines and sines.

  int64_t channels() const { return 2 * std::ssize(frequencies); }
};

// What the planner, the estimates, the batch and the reports know of a kind of attention. None of
// them tests for a kind.
struct AttentionTraits {
  // Its KV heads are groups of heads, each with an output matrix of its own.
  bool output_groups;
  // It was trained with a quantized KV cache, which it uses unless --kv-cache-dtype names another.
  bool trained_kv_format;
  // In the layer, the one after it included.
  int all_reduces;

  // Set if it keeps state in a sequence's slot, so that pages alone cannot resume a sequence. A run
  // can then roll back only this many tokens.
  std::optional<int64_t> max_rollback;
  // Set if it writes no page of its own: how many of its last inputs it reads.
  std::optional<int64_t> window;
  // It can cache every row of a step and compute the output of only the first ones.
  bool narrows;
  // It has a state in place of a KV cache, and can roll back only as many tokens as may be drafted.
  bool recurrent = false;
};

}  // namespace ringlet::model
