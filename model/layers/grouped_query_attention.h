#pragma once

#include "model/layers/attention_traits.h"
#include "model/layers/buffer.h"

namespace ringlet::model {

// GQA: keys and values for each KV head, with the model's own RoPE.
struct GroupedQueryAttention {
  enum class Norm { kNone, kEachHead, kAcrossHeads };

  bool qkv_bias = false;
  bool output_bias = false;
  Norm norm = Norm::kNone;  // RMSNorm on the queries and on the keys.

  AttentionTraits traits() const;
  Buffers buffers(const RankSetup& rank, int64_t layer) const;
};

}  // namespace ringlet::model
