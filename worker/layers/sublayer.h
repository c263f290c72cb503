#pragma once

#include <functional>
#include <memory>

#include "model/description.h"
#include "worker/engine/shard_weights.h"
#include "worker/engine/workspace.h"

namespace ringlet::worker {

// A rank's share of one block of one layer.
class Sublayer {
 public:
  virtual ~Sublayer() = default;

  // Gives this rank's partial to the batch's epilogue. Sparse attention may be asked for that of
  // only the first rows; it still caches them all.
  virtual void Run(const Batch& batch, Matrix<const float> x, Matrix<float> partial) const = 0;

  // For a drafter's attention: puts rows in its window, and does no more.
  virtual void Remember(const Batch& /*batch*/, Matrix<const float> /*x*/) const {}

  // Copies what it keeps of a sequence apart from its pages.
  virtual void CopySlot(int64_t /*from*/, int64_t /*to*/) const {}

  // For each routed expert, the tokens that have picked it.
  virtual DeviceSpan<const int64_t> expert_token_counts() const { return {}; }
};

// What a sublayer is built from. It keeps only the back end, the model and views of the device.
struct SublayerParts {
  kernels::Backend& backend;
  const model::ModelDescription& model;
  const model::Shard& shard;
  const model::EngineConfig& engine;
  const ShardWeights& weights;
  std::span<const int32_t> token_map;  // Engram's.
  // Any thread may call it, to show that a long wait gets on. Throws if the epoch has ended.
  std::function<void()> pulse = [] {};
};

// Some consecutive layers, and the most rows that pass through them at one time.
struct LayerRange {
  int64_t first = 0;
  int64_t end = 0;
  int64_t rows = 0;
};

// Of the last layer that made entries.
struct SharedKv {
  kernels::CompressedKv compressed;
  kernels::CompressedKv index_keys;
};

std::unique_ptr<Sublayer> MakeGroupedQueryAttention(const SublayerParts& parts, int64_t layer);
std::unique_ptr<Sublayer> MakeLatentAttention(const SublayerParts& parts, int64_t layer);
std::unique_ptr<Sublayer> MakeSparseAttention(const SublayerParts& parts, int64_t layer,
                                              SharedKv& shared);
std::unique_ptr<Sublayer> MakeExperts(const SublayerParts& parts, int64_t layer);

}  // namespace ringlet::worker
