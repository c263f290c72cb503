#include <array>
#include <cmath>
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

// Every rank keeps the whole KV cache. The heads are divided, and a row's owner runs its indexer.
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
    grouped_ = buffers.Typed("grouped", context.engine);

    if (!kind.has_compressor) return;
    compressor_ = Compressor(kind, context, layer,
                             {Role::kCompressorValue, Role::kCompressorGate, Role::kCompressorBias,
                              Role::kCompressorNorm},
                             model::kKvCompressor);
    if (!kind.indexer) return;
    (kind.indexer->own_compressor ? index_compressor_ : index_projection_) =
        Compressor(kind, context, layer,
                   {Role::kIndexValue, Role::kIndexGate, Role::kIndexBias, Role::kIndexNorm},
                   model::kIndexCompressor);
  }

  void Project(const Batch& batch, kernels::TypedInput x) const override {
    const float scale = 1 / std::sqrt(static_cast<float>(index_query_.output.cols));
    backend_.Linears(std::array{
        query_down_.OwnJob(batch, x), key_.OwnJob(batch, x), index_weights_.OwnJob(batch, x, scale),
        compressor_.value.OwnJob(batch, x), compressor_.gate.OwnJob(batch, x),
        index_compressor_.value.OwnJob(batch, x), index_compressor_.gate.OwnJob(batch, x)});
  }

  // In F32 these are fewer bytes than the input would be in BF16.
  void Share(const Batch& batch, kernels::TypedOutput) const override {
    for (const Linear* linear : {&query_down_, &key_, &compressor_.value, &compressor_.gate,
                                 &index_compressor_.value, &index_compressor_.gate})
      batch.Share(batch.Of(linear->output));
  }

  void Compute(const Batch& batch, kernels::TypedInput) const override {
    const Batch asking = batch.Continuing();
    MakeRows(batch, asking);
    if (kind_.makes_selection) Select(asking);

    const int64_t width = block_.head_dim;
    const int64_t rows = asking.rows.size;
    // The values have been through RoPE, being the keys too.
    kernels::RowRecipe undo = RopeRecipe(width);
    undo.inverse_rope = true;
    if (kind_.round_output) undo.rounding = kind_.window_rows;
    backend_.AttendAndPrepare(
        {query_.output.Top(rows),
         {width, width, kind_.window + kind_.draft_block, window_, kv_.compressed,
          asking.Of(selection_), std::max<int64_t>(kind_.draft_block, 1)},
         sinks_,
         block_.scale,
         batch.rows,
         batch.block_table,
         attended_.Top(rows)},
        undo, /*keeps=*/kind_.draft_block == 0);
  }

  void Output(const Batch& batch, Matrix<float> partial) const override {
    const kernels::TypedOutput grouped = grouped_.Top(partial.rows);
    backend_.GroupedLinear(attended_.Top(partial.rows), groups_, grouped);
    batch.reducer->Linear(batch, grouped, output_, kind_.output_rank, partial);
  }

  void Remember(const Batch& batch, Matrix<const float> x) const override {
    backend_.Linear(x, key_.weight, {}, 1, batch.OwnOf(key_.output));
    batch.Share(batch.Of(key_.output));
    backend_.PrepareSeveral(std::array{FreshWindow(batch)}, batch.block_table, {});
    backend_.WriteWindow(window_, batch.rows);
  }

 private:
  kernels::RowRecipe RopeRecipe(int64_t head_dim) const {
    return {.head_dim = head_dim, .epsilon = epsilon_, .frequencies = frequencies_};
  }

  kernels::RowJob FreshWindow(const Batch& batch) const {
    const int64_t width = key_.output.cols;
    return {.x = batch.Of(key_.output),
            .recipe = {width, width, key_norm_, epsilon_, frequencies_},
            .rows = batch.rows,
            .window = &window_};
  }

  kernels::RowJob Store(const Batch& batch, const Compressor& from,
                        const kernels::CompressedKv& cache) const {
    kernels::RowRecipe recipe = RopeRecipe(from.output.cols);
    recipe.position_offset = static_cast<int32_t>(1 - kind_.ratio);  // Of its first token.
    return {.x = batch.Of(from.output), .recipe = recipe, .rows = batch.rows, .cache = &cache};
  }

  kernels::RowJob StoreIndexKeys(const Batch& batch) const {
    const bool projected = index_projection_.output.cols > 0;
    kernels::RowJob job =
        Store(batch, projected ? index_projection_ : index_compressor_, kv_.index_keys);
    job.recipe.normed = index_projection_.norm.normed;
    job.recipe.norm = index_projection_.norm.norm;
    job.recipe.hadamard = !projected;
    return job;
  }

  Matrix<float> IndexQueries(const Batch& asking) const {
    return index_query_.output.Top(asking.own_rows().size);
  }

  // From the projections to the caches' new rows, and to the queries of the rows that are `asking`.
  // It takes three operations, however many compressors and indexers the layer has.
  void MakeRows(const Batch& batch, const Batch& asking) const {
    const Matrix<float> low = asking.Of(query_down_.output);
    const kernels::CompressorState kv = compressor_.StateOf(batch);
    const kernels::CompressorState index = index_compressor_.StateOf(batch);
    backend_.PrepareSeveral(
        std::array{FreshWindow(batch),
                   kernels::RowJob{.x = low,
                                   .recipe = {low.cols, low.cols, query_norm_, epsilon_},
                                   .rows = batch.rows},
                   compressor_.Pool(batch, kv), index_compressor_.Pool(batch, index)},
        batch.block_table, {});

    backend_.Linears(std::array{query_.Job(low), index_query_.Job(asking.Own(low)),
                                kernels::LinearJob{.x = batch.Of(compressor_.output),
                                                   .weight = index_projection_.value.weight,
                                                   .y = batch.Of(index_projection_.output)}});

    kernels::RowJob queries{.x = query_.output.Top(low.rows),
                            .recipe = RopeRecipe(block_.head_dim),
                            .rows = batch.rows};
    queries.recipe.normed = kind_.query_norm ? block_.head_dim : 0;
    kernels::RowJob index_queries{.x = IndexQueries(asking), .rows = asking.own_rows()};
    if (kind_.makes_selection) {
      index_queries.recipe = RopeRecipe(kind_.indexer->head_dim);
      index_queries.recipe.hadamard = kind_.indexer->own_compressor;
      index_queries.recipe.rounding = kv_.index_keys.format;
    }
    backend_.PrepareSeveral(
        std::array{queries, index_queries, StoreIndexKeys(batch),
                   Store(batch, compressor_, kv_.compressed)},
        batch.block_table,
        {std::array{kv.values, kv.gates, index.values, index.gates}, batch.rows});
  }

  void Select(const Batch& asking) const {
    const model::SparseAttention::Indexer& indexer = *kind_.indexer;
    backend_.IndexerTopK({IndexQueries(asking), asking.OwnOf(index_weights_.output), kv_.index_keys,
                          indexer.pool, asking.OwnOf(candidate_pool_), indexer.pool_block_size},
                         asking.own_rows(), asking.block_table, asking.OwnOf(selection_));
    asking.Share(asking.Of(selection_));
  }

  kernels::Backend& backend_;
  const model::AttentionBlock& block_;
  const model::SparseAttention& kind_;
  float epsilon_;
  SharedKv kv_;
  DeviceSpan<const float> frequencies_;
  kernels::SlidingWindow window_;
  Compressor compressor_;
  Compressor index_compressor_;  // The index keys come from the input through this...
  Compressor index_projection_;  // ...or from the compressed KV through this.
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
  kernels::TypedOutput grouped_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeSublayer(const model::SparseAttention& kind,
                                       const LayerContext& context, int64_t layer) {
  return std::make_unique<Sparse>(kind, context, layer);
}

}  // namespace ringlet::worker
