#pragma once

#include "model/layers/attention_traits.h"
#include "model/layers/buffer.h"
#include "quant/row_format.h"

namespace ringlet::model {

// DeepSeek-V3's MLA: all heads read one cached latent and its RoPE channels.
struct LatentAttention {
  int64_t query_rank = 0;  // 0: queries come straight from the input.
  int64_t latent = 0;
  int64_t value_dim = 0;
  Rotary rotary;

  quant::RowFormat kv_format(const EngineConfig& engine) const {
    return {latent + rotary.channels(), engine.cache_dtype};
  }
  AttentionTraits traits() const;
  Buffers buffers(const RankSetup& rank, int64_t layer) const;
};

}  // namespace ringlet::model
