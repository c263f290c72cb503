#pragma once

#include "kernels/ops/delta_rule.h"
#include "model/layers/attention_traits.h"
#include "model/layers/buffer.h"

namespace ringlet::model {

// Linear attention by the gated delta rule: a recurrent state for each head, and no KV cache. The
// block's heads are its value heads, its KV heads its key heads, and its head_dim a key's.
struct DeltaAttention {
  int64_t value_dim = 0;
  int64_t taps = 0;  // Of the short convolutions.
  // KDA has a decay for each key channel, through this low rank. 0: one for each head.
  int64_t forget_rank = 0;
  float lower_bound = 0;  // As in kernels::DeltaInputs.
  int64_t gate_rank = 0;  // 0: the output gate comes straight from the input.
  bool silu_gate = false;

  // The rows that its windows keep. Only drafts are ever rolled back.
  static int64_t KeptTokens(const EngineConfig& engine) { return engine.speculation.max_drafts; }
  int64_t KeptInputs(const EngineConfig& engine) const { return taps - 1 + KeptTokens(engine); }

  AttentionTraits traits() const;
  Buffers buffers(const RankSetup& rank, int64_t layer) const;
};

}  // namespace ringlet::model
