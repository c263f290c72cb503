#pragma once

#include <algorithm>
#include <cstdint>

#include "core/dtype.h"
#include "core/speculation.h"
#include "core/tiles.h"
#include "core/units.h"
#include "transport/schedule/exchange.h"

namespace ringlet::model {

// What a ring is sized for, and how it computes. It is the same on every rank.
struct EngineConfig {
  int64_t max_model_len = 0;           // Tokens in one sequence.
  int64_t max_num_seqs = 0;            // Sequences that run at one time.
  int64_t max_num_batched_tokens = 0;  // Rows in one step.
  int64_t cache_pages = 0;             // Shared by all sequences.
  DType cache_dtype = DType::kBf16;
  transport::Wire wire = transport::Wire::kBf16;
  bool trained_cache = false;  // A family that has packed rows of its own uses them instead.
  bool prefix_cache = false;
  int64_t snapshots = 0;  // Of what a slot holds apart from its pages, for the prefix cache.
  bool exact = false;     // Results have the same bits however the work is divided.
  Speculation speculation;

  int64_t pages_per_sequence() const { return DivideUp(max_model_len, kPageTokens); }
  // Snapshots are kept as further slots, which no run names.
  int64_t slots_and_snapshots() const { return max_num_seqs + snapshots; }
  int64_t logit_rows() const { return std::min(kLogitRows, max_num_batched_tokens); }
};

}  // namespace ringlet::model
