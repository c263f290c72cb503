#include "worker/layers/token_selector.h"

namespace ringlet::worker {

TokenSelector::TokenSelector(const std::optional<model::PooledIndexer>& indexer,
                             const LayerContext& context, int64_t layer)
    : backend_(context.backend) {
  using model::Role;
  if (!indexer) return;
  const PartBuffers& buffers = context.memory.Of(model::PartKind::kAttention, layer);
  selection_ = buffers.Rows<kernels::ScoredIndex>("selection");
  if (indexer->shared) return;

  indexer_ = &*indexer;
  const ShardWeights& weights = context.weights;
  query_ = {weights.MatrixOf(Role::kIndexQuery, layer), buffers.Rows("index_queries")};
  key_ = {weights.MatrixOf(Role::kIndexValue, layer), buffers.Rows("index_values")};
  gate_ = {weights.MatrixOf(Role::kIndexGate, layer), buffers.Rows("index_gates")};
  weights_ = {weights.MatrixOf(Role::kIndexWeights, layer), buffers.Rows("index_weights")};
  const bool mean = indexer->keys == model::PooledIndexer::Keys::kMeanNormed;
  if (mean) buffers.Fill("index_weights", std::vector<float>(weights_.output.Flat().size, 1));

  const int64_t width = indexer->head_dim;
  query_recipe_ = {.head_dim = width,
                   .normed = mean ? width : 0,
                   .norm = weights.VectorOf(Role::kIndexQueryNorm, layer),
                   .epsilon = mean ? context.model.norm_epsilon : 1e-6F,
                   .frequencies = buffers.Fill("index_frequencies", indexer->rotary.frequencies),
                   .rope_scale = indexer->rotary.scale,
                   .pairs = indexer->pairs};
  key_recipe_ = query_recipe_;
  key_recipe_.normed = width;
  key_recipe_.norm = weights.VectorOf(Role::kIndexNorm, layer);
  key_recipe_.norm_bias = weights.VectorOf(Role::kIndexNormBias, layer);
  key_recipe_.position_offset = static_cast<int32_t>(1 - indexer->pool);  // Of its first token.

  const int64_t kept = WindowRows(indexer->pool);
  pooling_ = {{{width}, kept, buffers.Bytes("index_kept_values")},
              {{gate_.output.cols}, kept, buffers.Bytes("index_kept_gates")},
              weights.VectorOf(Role::kIndexBias, layer),
              indexer->pool};
  keys_ = {indexer->key_format(context.engine), indexer->pool, buffers.Bytes("index_keys")};
  pooled_ = buffers.Rows("index_pooled");
  pools_ = buffers.Rows<kernels::ScoredIndex>("selected_pools");
}

std::array<kernels::LinearJob, 3> TokenSelector::Projections(const Batch& batch,
                                                             kernels::TypedInput x) const {
  return {key_.OwnJob(batch, x), gate_.OwnJob(batch, x),
          weights_.weight.rows > 0 ? weights_.OwnJob(batch, x) : kernels::LinearJob{}};
}

void TokenSelector::Share(const Batch& batch) const {
  for (const Linear* linear : {&key_, &gate_}) {
    if (linear->output.cols > 0) batch.Share(batch.Of(linear->output));
  }
}

// It prepares the queries in the same operation.
void TokenSelector::CacheKeys(const Batch& batch, const kernels::RowJob& queries) const {
  const Matrix<float> keys = batch.Of(key_.output);
  kernels::RowJob store{.x = keys, .recipe = key_recipe_, .rows = batch.rows, .cache = &keys_};
  if (indexer_->pool == 1)
    return backend_.PrepareSeveral(std::array{queries, store}, batch.block_table, {});

  if (indexer_->has_gates()) {
    backend_.PrepareRows(keys, key_recipe_, batch.rows);
    store.recipe = {keys.cols};
  }
  kernels::CompressorState pooling = pooling_;
  pooling.values.fresh = reinterpret_cast<std::byte*>(keys.data);
  pooling.gates.fresh = reinterpret_cast<std::byte*>(batch.Of(gate_.output).data);
  store.compressor = &pooling;
  store.x = pooled_.Top(keys.rows);
  backend_.PrepareSeveral(std::array{queries, store}, batch.block_table, {});
  backend_.PrepareSeveral({}, batch.block_table,
                          {std::array{pooling.values, pooling.gates}, batch.rows});
}

void TokenSelector::Select(const Batch& batch, kernels::TypedInput x) const {
  if (indexer_ == nullptr) return;
  const Matrix<float> queries = query_.Run(backend_, batch.Own(x));
  CacheKeys(batch, {.x = queries, .recipe = query_recipe_, .rows = batch.own_rows()});
  const bool pools = indexer_->pool > 1;
  const Matrix<kernels::ScoredIndex> selected = pools ? pools_.Top(x.rows) : batch.Of(selection_);
  backend_.IndexerTopK({queries, batch.OwnOf(weights_.output), keys_}, batch.own_rows(),
                       batch.block_table, batch.Own(selected));
  batch.Share(selected);
  if (pools) backend_.ExpandSelection(selected, indexer_->pool, batch.rows, batch.Of(selection_));
}

}  // namespace ringlet::worker
