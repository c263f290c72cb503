#pragma once

#include "model/layers/attention_traits.h"
#include "model/layers/buffer.h"
#include "model/layers/pooled_indexer.h"
#include "quant/row_format.h"

namespace ringlet::model {

// DeepSeek-V3's MLA: all heads read one cached latent and its RoPE channels.
struct LatentAttention {
  int64_t query_rank = 0;  // 0: queries come straight from the input.
  int64_t latent = 0;
  int64_t value_dim = 0;
  Rotary rotary;           // Channels that do not turn have a frequency of 0.
  float norm_epsilon = 0;  // Of the two low-rank norms.
  bool gated = false;      // A sigmoid gate on each head's output.
  std::optional<PooledIndexer> indexer;

  quant::RowFormat kv_format(const EngineConfig& engine) const {
    const int64_t width = latent + rotary.channels();
    return engine.fp8_cache ? quant::Fp8Rows(width, latent)
                            : quant::RowFormat{width, engine.cache_dtype};
  }
  AttentionTraits traits() const;
  Buffers buffers(const RankSetup& rank, int64_t layer) const;
};

}  // namespace ringlet::model
