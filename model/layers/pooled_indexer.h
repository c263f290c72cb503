#pragma once

#include "kernels/ops/kv_cache.h"
#include "model/layers/attention_traits.h"
#include "model/layers/buffer.h"

namespace ringlet::model {

// Chooses the tokens that attention reads: those of the best pools of consecutive tokens, and those
// after the last whole pool. A pool has one key, and every rank caches them all.
struct PooledIndexer {
  enum class Keys {
    kLayerNormed,  // A LayerNorm on each token's. Pools are by a softmax of gates.
    kMeanNormed,   // An RMSNorm on the pool's mean. Queries are normed too, and heads weigh alike.
  };

  int64_t heads = 0;
  int64_t head_dim = 0;
  int64_t pool = 1;   // Tokens.
  int64_t top_k = 0;  // Pools.
  Keys keys = Keys::kLayerNormed;
  Rotary rotary;
  kernels::RowRecipe::Pairs pairs = kernels::RowRecipe::Pairs::kFirstHalves;
  bool shared = false;  // The layer has no tensors, and uses the last selection that was made.

  bool has_gates() const { return pool > 1 && keys == Keys::kLayerNormed; }
  quant::RowFormat key_format(const EngineConfig& engine) const {
    return {head_dim, engine.cache_dtype};
  }
  // Each of these takes an absent indexer too.
  static std::optional<int64_t> MaxRollback(const std::optional<PooledIndexer>& indexer);
  static void AddBuffers(const std::optional<PooledIndexer>& indexer, const EngineConfig& engine,
                         Buffers& buffers);
};

}  // namespace ringlet::model
