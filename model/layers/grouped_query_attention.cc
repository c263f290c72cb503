#include "model/layers/grouped_query_attention.h"

#include "model/description.h"

namespace ringlet::model {

AttentionTraits GroupedQueryAttention::traits() const {
  return {.output_groups = false,
          .trained_kv_format = false,
          .all_reduces = norm == Norm::kAcrossHeads ? 2 : 1,
          .max_rollback = PooledIndexer::MaxRollback(indexer),
          .window = std::nullopt,
          .narrows = false};
}

Buffers GroupedQueryAttention::buffers(const RankSetup& rank, int64_t layer) const {
  const AttentionBlock& block = rank.model.layers[layer].attention;
  const int64_t heads = rank.shard.layers[layer].heads.size();
  const int64_t kv_heads = rank.shard.layers[layer].kv_heads.size();
  Buffers buffers = {
      {"kv_cache", Buffer::Scope::kPage,
       kv_heads * rank.layout.kv_page_bytes(kv_format(rank.engine, block.head_dim))},
      // In pairs, since they are all-reduced as int64.
      Buffer::Scratch("squares",
                      norm == Norm::kAcrossHeads ? RoundUp(block.heads + block.kv_heads, 2) : 0),
      Buffer::Scratch("queries", heads * block.head_dim),
      Buffer::Scratch("keys", kv_heads * block.head_dim),
      Buffer::Scratch("values", kv_heads * block.head_dim),
      Buffer::Scratch("attended", heads * block.head_dim),
      Buffer::Scratch("queries_and_gates", gated ? 2 * heads * block.head_dim : 0),
      Buffer::Typed("gated", rank.engine, gated ? heads * block.head_dim : 0),
  };
  PooledIndexer::AddBuffers(indexer, rank.engine, buffers);
  return buffers;
}

}  // namespace ringlet::model
