#include <cmath>
#include <optional>
#include <vector>

#include "worker/layers/compressor.h"

namespace ringlet::worker {
namespace {

using model::Role;

// A rank that has only some heads of a group projects those, and the ranks' partial sums add up.
std::vector<kernels::LinearGroup> OutputGroups(const LayerContext& context, int64_t layer) {
  const model::LayerShard& held = context.shard.layers[layer];
  std::vector<kernels::LinearGroup> groups;
  kernels::LinearGroup next;
  for (int64_t g = held.kv_heads.begin; g < held.kv_heads.end; ++g) {
    next.weight = context.weights.MatrixOf(Role::kGroupOutput, layer, g);
    groups.push_back(next);
    next.first_input += next.weight.cols;
    next.first_output += next.weight.rows;
  }
  return groups;
}

struct SharedKv {
  kernels::CompressedKv compressed;
  kernels::CompressedKv index_keys;
};

// Of the last layer up to this one that has a compressor.
SharedKv KvReadBy(const LayerContext& context, int64_t layer) {
  for (; layer >= 0; --layer) {
    const auto* source =
        std::get_if<model::SparseAttention>(&context.model.layers[layer].attention.kind);
    if (source == nullptr || !source->has_compressor) continue;
    const auto cache = [&](const quant::RowFormat& trained, std::string_view name) {
      return kernels::CompressedKv{
          model::CachedAs(trained, context.engine), source->ratio,
          context.memory.Of(model::PartKind::kAttention, layer).Bytes(name)};
    };
    return {cache(source->compressed_rows, model::kKvCompressor.cache),
            source->indexer ? cache(source->index_rows, model::kIndexCompressor.cache)
                            : kernels::CompressedKv{}};
  }
  return {};
}

// Every rank keeps the whole KV cache and runs the whole indexer. Only the heads are divided.
class Sparse final : public Sublayer {
 public:
  Sparse(const model::SparseAttention& kind, const LayerContext& context, int64_t layer)
      : backend_(context.backend),
        block_(context.model.layers[layer].attention),
        kind_(kind),
        epsilon_(context.model.norm_epsilon),
        kv_(kind.ratio > 0 ? KvReadBy(context, layer) : SharedKv{}) {
    const ShardWeights& weights = context.weights;
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kAttention, layer);
    frequencies_ = buffers.Fill("frequencies", kind.rotary.frequencies);
    window_ = {model::CachedAs(kind.window_rows, context.engine), WindowRows(kind.window),
               buffers.Bytes("window"), buffers.Bytes("fresh_window")};
    query_down_ = {weights.MatrixOf(Role::kQueryDown, layer), buffers.Rows("low_rank_queries")};
    query_ = {weights.MatrixOf(Role::kQuery, layer), buffers.Rows("queries")};
    key_ = {weights.MatrixOf(Role::kKey, layer), buffers.Rows("keys")};
    index_query_ = {weights.MatrixOf(Role::kIndexQuery, layer), buffers.Rows("index_queries")};
    index_weights_ = {weights.MatrixOf(Role::kIndexWeights, layer), buffers.Rows("index_weights")};
    output_ = weights.MatrixOf(Role::kOutput, layer);
    query_norm_ = weights.VectorOf(Role::kQueryNorm, layer);
    key_norm_ = weights.VectorOf(Role::kKeyNorm, layer);
    sinks_ = weights.VectorOf(Role::kSinks, layer);
    const std::vector<kernels::LinearGroup> groups = OutputGroups(context, layer);
    groups_ = {groups, buffers.Fill("output_groups", groups)};
    selection_ = buffers.Rows<kernels::ScoredIndex>("selection");
    candidate_pool_ = buffers.Rows<kernels::ScoredIndex>("candidate_pool");
    attended_ = buffers.Rows("attended");
    grouped_ = buffers.Rows("grouped");

    if (!kind.has_compressor) return;
    compressor_.emplace(kind, context, layer,
                        Compressor::Roles{Role::kCompressorValue, Role::kCompressorGate,
                                          Role::kCompressorBias, Role::kCompressorNorm},
                        model::kKvCompressor);
    if (!kind.indexer) return;
    index_compressor_.emplace(
        kind, context, layer,
        Compressor::Roles{Role::kIndexValue, Role::kIndexGate, Role::kIndexBias, Role::kIndexNorm},
        model::kIndexCompressor);
  }

  void Run(const Batch& batch, Matrix<const float> x, Matrix<float> partial) const override {
    MakeFreshWindow(batch, x);
    if (compressor_) Compress(batch, x);

    x = x.Top(partial.rows);
    const Matrix<float> low = query_down_.Run(backend_, x);
    backend_.PrepareRows(low, {low.cols, low.cols, query_norm_, epsilon_}, batch.rows);
    if (kind_.makes_selection) Select(batch, x, low);

    const int64_t width = block_.head_dim;
    const Matrix<float> queries = query_.Run(backend_, low);
    kernels::RowRecipe recipe = RopeRecipe(width);
    recipe.normed = kind_.query_norm ? width : 0;
    backend_.PrepareRows(queries, recipe, batch.rows);

    const Matrix<float> attended = attended_.Top(x.rows);
    backend_.MlaAttention(queries,
                          {width, width, kind_.window + kind_.draft_block, window_, kv_.compressed,
                           selection_.Top(x.rows), std::max<int64_t>(kind_.draft_block, 1)},
                          sinks_, block_.scale, batch.rows, batch.block_table, attended);
    if (kind_.draft_block == 0) backend_.WriteWindow(window_, batch.rows);

    // The values have been through RoPE, being the keys too.
    recipe = RopeRecipe(width);
    recipe.inverse_rope = true;
    if (kind_.round_output) recipe.rounding = kind_.window_rows;
    backend_.PrepareRows(attended, recipe, batch.rows);

    backend_.GroupedLinear(attended, groups_, grouped_.Top(x.rows));
    batch.reducer->Linear(grouped_.Top(x.rows), output_, kind_.output_rank, partial);
  }

  void Remember(const Batch& batch, Matrix<const float> x) const override {
    MakeFreshWindow(batch, x);
    backend_.WriteWindow(window_, batch.rows);
  }

 private:
  kernels::RowRecipe RopeRecipe(int64_t head_dim) const {
    return {.head_dim = head_dim, .epsilon = epsilon_, .frequencies = frequencies_};
  }

  void MakeFreshWindow(const Batch& batch, Matrix<const float> x) const {
    const Matrix<float> keys = key_.Run(backend_, x);
    backend_.PrepareAndQuantize(keys, {keys.cols, keys.cols, key_norm_, epsilon_, frequencies_},
                                batch.rows, window_);
  }

  void Compress(const Batch& batch, Matrix<const float> x) const {
    const auto store = [&](Matrix<float> rows, const kernels::CompressedKv& cache, bool hadamard) {
      kernels::RowRecipe recipe = RopeRecipe(rows.cols);
      recipe.position_offset = static_cast<int32_t>(1 - kind_.ratio);  // Of its first token.
      recipe.hadamard = hadamard;
      backend_.PrepareAndWriteKv(rows, recipe, batch.rows, batch.block_table, cache);
    };
    const Matrix<float> compressed = compressor_->Run(batch, x);
    if (index_compressor_) {
      const bool own = kind_.indexer->own_compressor;
      store(index_compressor_->Run(batch, own ? x : compressed), kv_.index_keys, own);
    }
    store(compressed, kv_.compressed, false);
  }

  void Select(const Batch& batch, Matrix<const float> x, Matrix<const float> low) const {
    const model::SparseAttention::Indexer& indexer = *kind_.indexer;
    const Matrix<float> queries = index_query_.Run(backend_, low);
    kernels::RowRecipe recipe = RopeRecipe(indexer.head_dim);
    recipe.hadamard = indexer.own_compressor;
    recipe.rounding = kv_.index_keys.format;
    backend_.PrepareRows(queries, recipe, batch.rows);
    const Matrix<float> weights =
        index_weights_.Run(backend_, x, 1 / std::sqrt(static_cast<float>(queries.cols)));
    backend_.IndexerTopK({queries, weights, kv_.index_keys, indexer.pool,
                          candidate_pool_.Top(x.rows), indexer.pool_block_size},
                         batch.rows, batch.block_table, selection_.Top(x.rows));
  }

  kernels::Backend& backend_;
  const model::AttentionBlock& block_;
  const model::SparseAttention& kind_;
  float epsilon_;
  SharedKv kv_;
  DeviceSpan<const float> frequencies_;
  kernels::SlidingWindow window_;
  std::optional<Compressor> compressor_;
  std::optional<Compressor> index_compressor_;
  Linear query_down_;
  Linear query_;
  Linear key_;
  Linear index_query_;
  Linear index_weights_;
  kernels::Weight output_;
  DeviceSpan<const float> query_norm_;
  DeviceSpan<const float> key_norm_;
  DeviceSpan<const float> sinks_;
  kernels::LinearGroups groups_;
  Matrix<kernels::ScoredIndex> selection_;
  Matrix<kernels::ScoredIndex> candidate_pool_;
  Matrix<float> attended_;
  Matrix<float> grouped_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeSublayer(const model::SparseAttention& kind,
                                       const LayerContext& context, int64_t layer) {
  return std::make_unique<Sparse>(kind, context, layer);
}

}  // namespace ringlet::worker
