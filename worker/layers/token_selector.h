#pragma once

#include "worker/layers/linear.h"
#include "worker/layers/sublayer.h"

namespace ringlet::worker {

// Runs a layer's PooledIndexer, in the stages of a Sublayer. A row's owner selects for it, and
// every rank caches its key. For a layer with no indexer of its own, the stages do nothing.
class TokenSelector {
 public:
  TokenSelector(const std::optional<model::PooledIndexer>& indexer, const LayerContext& context,
                int64_t layer);

  // For the layer's own Linears.
  std::array<kernels::LinearJob, 3> Projections(const Batch& batch, kernels::TypedInput x) const;
  void Share(const Batch& batch) const;
  // `x` is what the index queries are projected from, for all of the batch's rows.
  void Select(const Batch& batch, kernels::TypedInput x) const;

  // The tokens that each row reads. With no indexer it has no columns, which means all.
  Matrix<const kernels::ScoredIndex> SelectionOf(const Batch& batch) const {
    return batch.Of(selection_);
  }

 private:
  void CacheKeys(const Batch& batch, const kernels::RowJob& queries) const;

  kernels::Backend& backend_;
  const model::PooledIndexer* indexer_ = nullptr;  // Null unless the layer selects.
  Linear query_;
  Linear key_;
  Linear gate_;
  Linear weights_;
  kernels::RowRecipe query_recipe_;
  kernels::RowRecipe key_recipe_;
  kernels::CompressorState pooling_;
  kernels::CompressedKv keys_;
  Matrix<float> pooled_;
  Matrix<kernels::ScoredIndex> pools_;
  Matrix<kernels::ScoredIndex> selection_;
};

}  // namespace ringlet::worker
