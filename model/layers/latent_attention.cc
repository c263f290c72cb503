#include "model/layers/latent_attention.h"

#include "kernels/ops/gemm.h"
#include "model/description.h"

namespace ringlet::model {

AttentionTraits LatentAttention::traits() const {
  return {.output_groups = false,
          .trained_kv_format = false,
          .all_reduces = 1,
          .max_rollback = PooledIndexer::MaxRollback(indexer),
          .window = std::nullopt,
          .narrows = false};
}

Buffers LatentAttention::buffers(const RankSetup& rank, int64_t layer) const {
  using enum Buffer::Scope;
  const int64_t heads = rank.shard.layers[layer].heads.size();
  const quant::RowFormat kv = kv_format(rank.engine);
  Buffers buffers = {
      {"kv_cache", kPage, kPageTokens * kv.bytes()},
      Buffer::Of<float>("frequencies", kFixed, std::ssize(rotary.frequencies)),
      Buffer::Of<kernels::LinearGroup>("into_latent", kFixed, heads),
      Buffer::Of<kernels::LinearGroup>("out_of_latent", kFixed, heads),
      Buffer::Shared("latent", kv.width),
      Buffer::Shared("low_rank_queries", query_rank),
      Buffer::Scratch("queries", heads * rank.model.layers[layer].attention.head_dim),
      Buffer::Scratch("absorbed", heads * kv.width),
      Buffer::Scratch("attended", heads * latent),
      Buffer::Typed("values", rank.engine, heads * value_dim),
      Buffer::Scratch("ungated", gated ? heads * value_dim : 0),
      Buffer::Scratch("gate", gated ? heads * value_dim : 0),
  };
  PooledIndexer::AddBuffers(indexer, rank.engine, buffers);
  return buffers;
}

}  // namespace ringlet::model
