#include "model/layers/pooled_indexer.h"

namespace ringlet::model {

std::optional<int64_t> PooledIndexer::MaxRollback(const std::optional<PooledIndexer>& indexer) {
  return indexer && indexer->pool > 1 ? std::optional(kMaxRollback) : std::nullopt;
}

void PooledIndexer::AddBuffers(const std::optional<PooledIndexer>& indexer,
                               const EngineConfig& engine, Buffers& buffers) {
  using enum Buffer::Scope;
  using kernels::ScoredIndex;
  if (!indexer) return;
  const int64_t pool = indexer->pool;
  buffers.push_back(Buffer::Shared<ScoredIndex>("selection", (indexer->top_k + 1) * pool - 1));
  if (indexer->shared) return;
  const int64_t width = indexer->head_dim;
  const int64_t pooled = pool > 1 ? width : 0;
  const int64_t gates = indexer->has_gates() ? width : 0;
  buffers.insert(
      buffers.end(),
      {{"index_keys", kPage, CompressedRowsPerPage(pool) * indexer->key_format(engine).bytes()},
       Buffer::Of<float>("index_kept_values", kSlot, WindowRows(pool) * pooled),
       Buffer::Of<float>("index_kept_gates", kSlot, WindowRows(pool) * gates),
       Buffer::Of<float>("index_frequencies", kFixed, std::ssize(indexer->rotary.frequencies)),
       Buffer::Shared("index_values", width),
       Buffer::Shared("index_gates", gates),
       Buffer::Shared("index_weights", indexer->heads),
       Buffer::Scratch("index_pooled", pooled),
       Buffer::Scratch("index_queries", indexer->heads * width),
       Buffer::Scratch<ScoredIndex>("selected_pools", pool > 1 ? indexer->top_k : 0)});
}

}  // namespace ringlet::model
