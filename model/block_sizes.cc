#include "model/block_sizes.h"

#include <algorithm>

#include "core/overloaded.h"

namespace ringlet::model {
namespace {

// A compressor's values and gates for one token.
int64_t UnpooledFloats(const SparseAttention& kind, int64_t width) {
  return kind.pools() ? (kind.overlap ? 4 : 2) * width : 0;
}

int64_t SparseScratch(const AttentionBlock& block, const SparseAttention& kind,
                      const LayerShard& held, const EngineConfig& engine) {
  int64_t floats = kind.query_rank + (2 * held.heads.size() + 1) * block.head_dim +
                   DivideUp(CachedAs(kind.window_rows, engine).bytes(), 4) +
                   held.kv_heads.size() * kind.output_rank;
  if (kind.has_compressor) floats += UnpooledFloats(kind, block.head_dim) + block.head_dim;
  if (!kind.indexer) return floats;
  const SparseAttention::Indexer& indexer = *kind.indexer;
  if (indexer.own_compressor) floats += UnpooledFloats(kind, indexer.head_dim);
  if (kind.has_compressor) floats += indexer.head_dim;
  if (kind.makes_selection) floats += indexer.heads * (indexer.head_dim + 1);
  return floats;
}

int64_t AttentionScratch(const AttentionBlock& block, const LayerShard& held,
                         const EngineConfig& engine) {
  const int64_t heads = held.heads.size();
  return std::visit(
      Overloaded{
          [&](const GroupedQueryAttention& kind) {
            const bool across = kind.norm == GroupedQueryAttention::Norm::kAcrossHeads;
            return 2 * (heads + held.kv_heads.size()) * block.head_dim +
                   (across ? RoundUp(block.heads + block.kv_heads, 2) : 0);
          },
          [&](const LatentAttention& kind) {
            return kind.query_rank + (heads + 1) * (kind.latent + kind.rotary.channels()) +
                   heads * (block.head_dim + kind.latent + kind.value_dim);
          },
          [&](const SparseAttention& kind) { return SparseScratch(block, kind, held, engine); }},
      block.kind);
}

int64_t SparseCacheBytes(const AttentionBlock& block, const SparseAttention& kind,
                         const EngineConfig& engine) {
  int64_t per_sequence = WindowRows(kind.window) * CachedAs(kind.window_rows, engine).bytes();
  if (!kind.has_compressor) return engine.slots_and_snapshots() * per_sequence;
  int64_t entry = CachedAs(kind.compressed_rows, engine).bytes();
  int64_t unpooled = UnpooledFloats(kind, block.head_dim);
  if (kind.indexer) {
    entry += CachedAs(kind.index_rows, engine).bytes();
    if (kind.indexer->own_compressor) unpooled += UnpooledFloats(kind, kind.indexer->head_dim);
  }
  per_sequence += WindowRows(kind.pooled_tokens()) * 4 * unpooled;
  return engine.slots_and_snapshots() * per_sequence +
         engine.cache_pages * CompressedRowsPerPage(kind.ratio) * entry;
}

}  // namespace

bool HasWindows(const ModelDescription& model) {
  return std::ranges::any_of(model.layers, [](const Layer& layer) {
    return std::holds_alternative<SparseAttention>(layer.attention.kind);
  });
}

int64_t WidestExpert(const LayerShard& layer) {
  int64_t widest = 0;
  for (const Extent<Channels>& channels : layer.experts) widest = std::max(widest, channels.size());
  return widest;
}

quant::RowFormat CachedAs(const quant::RowFormat& trained, const EngineConfig& engine) {
  return engine.trained_cache ? trained : quant::RowFormat{trained.width, engine.cache_dtype};
}

quant::RowFormat LatentRowsOf(const LatentAttention& attention, const EngineConfig& engine) {
  return {attention.latent + attention.rotary.channels(), engine.cache_dtype};
}

quant::RowFormat TableRowsOf(const TensorSpec& table) {
  if (table.format.encoding == quant::Encoding::kPlain) return {table.cols, table.format.dtype};
  return {.width = table.cols, .coded = table.cols, .block = table.format.block_cols};
}

RowWidths WidthsOf(const ModelDescription& model, const Shard& shard, const EngineConfig& engine) {
  RowWidths widths;
  if (model.engram) {
    widths.scratch = model.engram->rows_per_token() * model.engram->head_dim +
                     (model.hyper_connections->hc_mult + 1) * model.hidden;
  }
  for (size_t i = 0; i < model.layers.size(); ++i) {
    const auto& [attention, experts] = model.layers[i];
    const LayerShard& held = shard.layers[i];
    const int64_t top_k = experts.router.experts_per_token();
    widths.scratch = std::max({widths.scratch, AttentionScratch(attention, held, engine),
                               experts.experts + top_k * WidestExpert(held)});
    widths.experts = std::max(widths.experts, experts.experts_in_all());
    widths.top_k = std::max(widths.top_k, top_k);
    const auto* sparse = std::get_if<SparseAttention>(&attention.kind);
    if (sparse == nullptr || !sparse->indexer) continue;
    widths.selection = std::max(widths.selection, sparse->indexer->top_k);
    widths.pool = std::max(widths.pool, sparse->indexer->pool_blocks);
  }
  return widths;
}

int64_t CacheBytesOf(const AttentionBlock& block, const LayerShard& held,
                     const EngineConfig& engine) {
  const int64_t tokens = engine.cache_pages * kPageTokens;
  return std::visit(
      Overloaded{
          [&](const GroupedQueryAttention&) {
            return tokens * held.kv_heads.size() * BytesOf(engine.cache_dtype) *
                   (block.head_dim + RoundUp(block.head_dim, kPanelRows));
          },
          [&](const LatentAttention& kind) { return tokens * LatentRowsOf(kind, engine).bytes(); },
          [&](const SparseAttention& kind) { return SparseCacheBytes(block, kind, engine); }},
      block.kind);
}

}  // namespace ringlet::model
