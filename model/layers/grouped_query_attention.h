#pragma once

#include "model/layers/attention_traits.h"
#include "model/layers/buffer.h"
#include "model/layers/pooled_indexer.h"

namespace ringlet::model {

// GQA: keys and values for each KV head, with the model's own RoPE.
struct GroupedQueryAttention {
  enum class Norm { kNone, kEachHead, kAcrossHeads };

  bool qkv_bias = false;
  bool output_bias = false;
  Norm norm = Norm::kNone;  // RMSNorm on the queries and on the keys.
  bool gated = false;       // Each head's query is followed by a sigmoid gate for its output.
  std::optional<PooledIndexer> indexer;

  static quant::RowFormat kv_format(const EngineConfig& engine, int64_t head_dim) {
    return engine.fp8_cache ? quant::Fp8Rows(head_dim, head_dim)
                            : quant::RowFormat{head_dim, engine.cache_dtype};
  }

  AttentionTraits traits() const;
  Buffers buffers(const RankSetup& rank, int64_t layer) const;
};

}  // namespace ringlet::model
