#pragma once

#include <vector>

#include "model/layers/buffer.h"

namespace ringlet::model {

// DSpark: a few more layers, which guess a block of tokens at once from the inputs of some others.
struct DraftModel {
  int64_t first_layer = 0;
  int64_t block = 0;
  int32_t noise_token = 0;    // Stands for the tokens that are yet to be guessed.
  std::vector<int64_t> taps;  // Those other layers.
  int64_t markov_rank = 0;    // Of the term by which each guess follows from the one before.

  int64_t most_blocks(const EngineConfig& engine) const { return engine.logit_rows() / block; }
  Buffers buffers(const RankSetup& rank) const;
};

}  // namespace ringlet::model
