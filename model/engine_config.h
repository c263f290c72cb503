#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "core/dtype.h"
#include "core/speculation.h"
#include "core/tiles.h"
#include "core/units.h"
#include "transport/schedule/exchange.h"

namespace ringlet::model {

// What a ring is sized for, and how it computes. Flags set its members, whose defaults are theirs.
// The planner fills in the KV cache's size, and every worker is sent the whole by reflection.
struct EngineConfig {
  int64_t max_model_len = 0;             // Tokens in one sequence. From the planner.
  int64_t max_num_seqs = 32;             // Sequences that run at one time.
  int64_t max_num_batched_tokens = 512;  // Tokens in one step.
  int64_t cache_pages = 0;               // Of the KV cache, for all sequences. From the planner.
  DType cache_dtype = DType::kBf16;
  transport::Wire wire = transport::Wire::kBf16;  // Of activations in an all-reduce.
  DType activation_dtype = DType::kF32;           // Of each kernels::TypedMatrix. From the planner.
  // A family that was trained with a quantised KV cache uses that format, not `cache_dtype`.
  bool trained_cache = true;
  bool fp8_cache = false;  // Any other keeps its keys and values, or its latents, in FP8.
  bool prefix_cache = true;
  // The pages that a snapshot takes, or 0 if there are none. From the planner.
  int64_t snapshot_pages = 0;
  bool exact = false;  // Results have the same bits however the work is divided.
  Speculation speculation;
  bool enforce_eager = false;    // No CUDA graph is captured.
  std::string kernels = "auto";  // As kernels::ParseKernelWishes takes it.
  // From this many rows on, each rank owns a share of a prompt's step.
  int64_t least_owned_rows = 64;
  // From this many, links carry one half of it while the other computes. From the planner.
  int64_t least_overlapped_rows = INT64_MAX;
  int64_t shortcut_reach = 0;  // Shortcut::reach, or 0 if there is none. From the planner.

  int64_t pages_per_sequence() const { return DivideUp(max_model_len, kPageTokens); }
  int64_t logit_rows() const { return std::min(kLogitRows, max_num_batched_tokens); }
  // The most rows of a step that are sampled.
  int64_t sampled_rows() const {
    return std::min(max_num_batched_tokens, max_num_seqs * (1 + speculation.max_drafts));
  }

  bool operator==(const EngineConfig&) const = default;
};

}  // namespace ringlet::model
