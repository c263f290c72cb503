#include "model/layers/sparse_attention.h"

#include "kernels/ops/attention.h"
#include "kernels/ops/gemm.h"
#include "model/description.h"

namespace ringlet::model {
namespace {

// Of the compressor for the KV, or of that for the indexer's keys.
void AddCompressor(const SparseAttention& kind, const CompressorBuffers& names,
                   const quant::RowFormat& cached, bool pools, Buffers& buffers) {
  const int64_t pooled = pools ? (kind.overlap ? 2 : 1) * cached.width : 0;
  const int64_t kept = WindowRows(kind.pooled_tokens()) * pooled;
  buffers.insert(buffers.end(), {{names.cache, Buffer::Scope::kPage,
                                  CompressedRowsPerPage(kind.ratio) * cached.bytes()},
                                 Buffer::Of<float>(names.kept_values, Buffer::Scope::kSlot, kept),
                                 Buffer::Of<float>(names.kept_gates, Buffer::Scope::kSlot, kept),
                                 Buffer::Shared(names.values, pooled),
                                 Buffer::Shared(names.gates, pooled),
                                 Buffer::Shared(names.output, cached.width)});
}

}  // namespace

quant::RowFormat CachedAs(const quant::RowFormat& trained, const EngineConfig& engine) {
  return engine.trained_cache ? trained : quant::RowFormat{trained.width, engine.cache_dtype};
}

AttentionTraits SparseAttention::traits() const {
  return {.output_groups = true,
          .trained_kv_format = true,
          .all_reduces = 1,
          .max_rollback = kMaxRollback,
          .window = has_compressor ? std::nullopt : std::optional(window),
          .narrows = true};
}

Buffers SparseAttention::buffers(const RankSetup& rank, int64_t layer) const {
  using enum Buffer::Scope;
  using enum Buffer::Memory;
  const int64_t width = rank.model.layers[layer].attention.head_dim;
  const int64_t heads = rank.shard.layers[layer].heads.size();
  const int64_t groups = rank.shard.layers[layer].kv_heads.size();
  const int64_t window_row = CachedAs(window_rows, rank.engine).bytes();
  const Indexer index = indexer.value_or(Indexer{});
  const int64_t index_heads = makes_selection ? index.heads : 0;
  Buffers buffers = {
      {"window", kSlot, WindowRows(window) * window_row},
      Buffer::Of<float>("frequencies", kFixed, std::ssize(rotary.frequencies)),
      Buffer::Of<kernels::LinearGroup>("output_groups", kFixed, groups),
      // Later layers use these two.
      Buffer::Of<kernels::ScoredIndex>("selection", kToken, index.top_k, kShared),
      Buffer::Of<kernels::ScoredIndex>("candidate_pool", kToken, index.pool_blocks, kShared),
      Buffer::Shared("keys", width),
      Buffer::Scratch<std::byte>("fresh_window", window_row),
      Buffer::Shared("low_rank_queries", query_rank),
      Buffer::Scratch("index_queries", index_heads * index.head_dim),
      Buffer::Shared("index_weights", index_heads),
      Buffer::Scratch("queries", heads * width),
      Buffer::Scratch("attended", heads * width),
      Buffer::Typed("grouped", rank.engine, groups * output_rank),
  };
  if (!has_compressor) return buffers;
  AddCompressor(*this, kKvCompressor, CachedAs(compressed_rows, rank.engine), pools(), buffers);
  if (indexer) {
    AddCompressor(*this, kIndexCompressor, CachedAs(index_rows, rank.engine), index.own_compressor,
                  buffers);
  }
  return buffers;
}

}  // namespace ringlet::model
