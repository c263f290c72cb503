#include <cmath>
#include <optional>
#include <vector>

#include "worker/layers/compressor.h"
#include "worker/layers/row_caches.h"

namespace ringlet::worker {
namespace {

// A rank that has only some heads of a group projects those, and the ranks' partials add up.
kernels::LinearGroups StoreGroups(const SublayerParts& parts, int64_t layer) {
  const model::LayerShard& held = parts.shard.layers[layer];
  std::vector<kernels::LinearGroup> groups;
  kernels::LinearGroup next;
  for (int64_t g = held.kv_heads.begin; g < held.kv_heads.end; ++g) {
    next.weight = parts.weights.MatrixOf(model::Role::kGroupOutput, layer, g);
    groups.push_back(next);
    next.first_input += next.weight.cols;
    next.first_output += next.weight.rows;
  }
  return parts.backend.StoreGroups(groups);
}

// Every rank keeps the whole cache and runs the whole indexer. Only the heads are divided.
class Sparse final : public Sublayer {
 public:
  Sparse(const SublayerParts& parts, int64_t layer, SharedKv& shared)
      : backend_(parts.backend),
        block_(parts.model.layers[layer].attention),
        kind_(std::get<model::SparseAttention>(block_.kind)),
        epsilon_(parts.model.norm_epsilon),
        frequencies_(backend_.Store<float>(kind_.rotary.frequencies)),
        window_(
            AllocateRings(parts, model::CachedAs(kind_.window_rows, parts.engine), kind_.window)),
        query_down_(parts.weights.MatrixOf(model::Role::kQueryDown, layer)),
        query_(parts.weights.MatrixOf(model::Role::kQuery, layer)),
        key_(parts.weights.MatrixOf(model::Role::kKey, layer)),
        output_(parts.weights.MatrixOf(model::Role::kOutput, layer)),
        index_query_(parts.weights.MatrixOf(model::Role::kIndexQuery, layer)),
        index_weights_(parts.weights.MatrixOf(model::Role::kIndexWeights, layer)),
        query_norm_(parts.weights.VectorOf(model::Role::kQueryNorm, layer)),
        key_norm_(parts.weights.VectorOf(model::Role::kKeyNorm, layer)),
        sinks_(parts.weights.VectorOf(model::Role::kSinks, layer)),
        groups_(StoreGroups(parts, layer)) {
    if (kind_.has_compressor) {
      compressor_.emplace(
          parts, layer,
          Compressor::Roles{model::Role::kCompressorValue, model::Role::kCompressorGate,
                            model::Role::kCompressorBias, model::Role::kCompressorNorm},
          kind_.pools());
      shared = {AllocateEntries(parts, model::CachedAs(kind_.compressed_rows, parts.engine),
                                kind_.ratio)};
    }
    if (kind_.has_compressor && kind_.indexer) {
      index_compressor_.emplace(parts, layer,
                                Compressor::Roles{model::Role::kIndexValue, model::Role::kIndexGate,
                                                  model::Role::kIndexBias, model::Role::kIndexNorm},
                                kind_.indexer->own_compressor);
      shared.index_keys =
          AllocateEntries(parts, model::CachedAs(kind_.index_rows, parts.engine), kind_.ratio);
    }
    if (kind_.ratio > 0) shared_ = shared;
  }

  void Run(const Batch& batch, Matrix<const float> x, Matrix<float> partial) const override {
    Scratch scratch(backend_, batch);
    const kernels::SlidingWindow window = PackWindow(batch, x, scratch);
    if (compressor_) Compress(batch, x, scratch);

    x = x.Top(partial.rows);
    const Matrix<float> low = scratch.Linear(x, query_down_);
    backend_.PrepareRows(low, {low.cols, low.cols, query_norm_, epsilon_}, batch.rows);
    const Matrix<kernels::ScoredIndex> selection =
        Shaped(batch.space.selection, x.rows, kind_.indexer ? kind_.indexer->top_k : 0);
    if (kind_.makes_selection) Select(batch, x, low, scratch, selection);

    const int64_t width = block_.head_dim;
    const Matrix<float> queries = scratch.Linear(low, query_);
    kernels::RowRecipe recipe = RopeRecipe(width);
    recipe.normed = kind_.query_norm ? width : 0;
    backend_.PrepareRows(queries, recipe, batch.rows);
    const Matrix<float> gathered = scratch.Take(x.rows, queries.cols);
    backend_.MlaAttention(queries,
                          {width, width, kind_.window + kind_.draft_block, window,
                           shared_.compressed, selection, std::max<int64_t>(kind_.draft_block, 1)},
                          sinks_, block_.scale, batch.rows, batch.space.sequences.pages, gathered);
    if (kind_.draft_block == 0) backend_.WriteWindow(window, batch.rows);

    // The values were turned, being the keys too.
    recipe = RopeRecipe(width);
    recipe.inverse_rope = true;
    if (kind_.round_output) recipe.rounding = kind_.window_rows;
    backend_.PrepareRows(gathered, recipe, batch.rows);
    const Matrix<float> grouped = scratch.Take(x.rows, groups_.blocks.size * kind_.output_rank);
    backend_.GroupedLinear(gathered, groups_, grouped);
    batch.reducer.Linear(grouped, output_, kind_.output_rank, partial);
  }

  void Remember(const Batch& batch, Matrix<const float> x) const override {
    Scratch scratch(backend_, batch);
    backend_.WriteWindow(PackWindow(batch, x, scratch), batch.rows);
  }

  void CopySlot(int64_t from, int64_t to) const override {
    CopyRing(backend_, window_, from, to);
    if (compressor_) compressor_->CopySlot(from, to);
    if (index_compressor_) index_compressor_->CopySlot(from, to);
  }

 private:
  kernels::RowRecipe RopeRecipe(int64_t head_dim) const {
    return {.head_dim = head_dim, .epsilon = epsilon_, .frequencies = frequencies_};
  }

  kernels::SlidingWindow PackWindow(const Batch& batch, Matrix<const float> x,
                                    Scratch& scratch) const {
    const Matrix<float> keys = scratch.Linear(x, key_);
    backend_.PrepareRows(keys, {keys.cols, keys.cols, key_norm_, epsilon_, frequencies_},
                         batch.rows);
    const kernels::SlidingWindow window =
        WithFresh(window_, scratch.Take(x.rows, DivideUp(window_.format.bytes(), 4)));
    backend_.QuantizeRows(keys, window.format, window.fresh);
    return window;
  }

  void Compress(const Batch& batch, Matrix<const float> x, Scratch& scratch) const {
    const auto store = [&](Matrix<float> rows, const kernels::CompressedKv& cache, bool hadamard) {
      kernels::RowRecipe recipe = RopeRecipe(rows.cols);
      recipe.position_offset = static_cast<int32_t>(1 - kind_.ratio);  // Of its first token.
      recipe.hadamard = hadamard;
      backend_.PrepareRows(rows, recipe, batch.rows);
      backend_.WriteCompressedKv(rows, batch.rows, batch.space.sequences.pages, cache);
    };
    const Matrix<float> compressed = compressor_->Run(batch, x, scratch);
    if (index_compressor_) {
      const bool own = kind_.indexer->own_compressor;
      store(index_compressor_->Run(batch, own ? x : compressed, scratch), shared_.index_keys, own);
    }
    store(compressed, shared_.compressed, false);
  }

  void Select(const Batch& batch, Matrix<const float> x, Matrix<const float> low, Scratch& scratch,
              Matrix<kernels::ScoredIndex> selection) const {
    const model::SparseAttention::Indexer& indexer = *kind_.indexer;
    const Matrix<float> queries = scratch.Linear(low, index_query_);
    kernels::RowRecipe recipe = RopeRecipe(indexer.head_dim);
    recipe.hadamard = indexer.own_compressor;
    recipe.rounding = shared_.index_keys.format;
    backend_.PrepareRows(queries, recipe, batch.rows);
    const Matrix<float> weights =
        scratch.Linear(x, index_weights_, {}, 1 / std::sqrt(static_cast<float>(queries.cols)));
    backend_.IndexerTopK(
        {queries, weights, shared_.index_keys, indexer.pool,
         Shaped(batch.space.pool, x.rows, indexer.pool_blocks), indexer.pool_block_size},
        batch.rows, batch.space.sequences.pages, selection);
  }

  kernels::Backend& backend_;
  const model::AttentionBlock& block_;
  const model::SparseAttention& kind_;
  float epsilon_;
  DeviceSpan<const float> frequencies_;
  kernels::SlidingWindow window_;
  SharedKv shared_;
  std::optional<Compressor> compressor_;
  std::optional<Compressor> index_compressor_;
  kernels::Weight query_down_;
  kernels::Weight query_;
  kernels::Weight key_;
  kernels::Weight output_;
  kernels::Weight index_query_;
  kernels::Weight index_weights_;
  DeviceSpan<const float> query_norm_;
  DeviceSpan<const float> key_norm_;
  DeviceSpan<const float> sinks_;
  kernels::LinearGroups groups_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeSparseAttention(const SublayerParts& parts, int64_t layer,
                                              SharedKv& shared) {
  return std::make_unique<Sparse>(parts, layer, shared);
}

}  // namespace ringlet::worker
