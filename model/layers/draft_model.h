#pragma once

#include <vector>

#include "model/layers/buffer.h"

namespace ringlet::model {

// More layers, which guess the next tokens. MTP has one, which is given the model's last hidden
// state and runs once for each guess. DSpark has a few, which guess a block of tokens at once from
// the inputs of some of the model's layers.
struct DraftModel {
  Speculation::Method method = Speculation::Method::kDspark;
  int64_t first_layer = 0;
  int64_t block = 0;  // The most guesses.
  // Otherwise it has the model's kind of residual, and MTP is given the streams.
  bool plain_residual = false;

  // DSpark's.
  int32_t noise_token = 0;    // Stands for the tokens that are yet to be guessed.
  std::vector<int64_t> taps;  // Those other layers.
  int64_t markov_rank = 0;    // Of the term by which each guess follows from the one before.

  bool is_mtp() const { return method == Speculation::Method::kMtp; }
  // The sequences that it drafts for at one time.
  int64_t most_blocks(const EngineConfig& engine) const {
    return engine.logit_rows() / (is_mtp() ? 1 : block);
  }
  Buffers buffers(const RankSetup& rank) const;
};

}  // namespace ringlet::model
