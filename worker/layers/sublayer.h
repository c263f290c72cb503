#pragma once

#include <functional>
#include <memory>
#include <span>

#include "kernels/ops/backend.h"
#include "model/description.h"
#include "text/grammar/token_table.h"
#include "worker/engine/batch.h"
#include "worker/engine/engine_memory.h"
#include "worker/engine/shard_weights.h"
#include "worker/layers/reducer.h"

namespace ringlet::worker {

// A rank's share of one block of one layer. Its stages run in order. Only Compute and Output may
// use the scratch memory: the other half of a step may go through the rest between them.
//
// What it keeps of a sequence outside the KV cache lies in buffers of Scope::kSlot, and is
// addressed by position. So a step that starts a sequence, or rolls drafts back, needs no other
// call.
class Sublayer {
 public:
  virtual ~Sublayer() = default;

  // What any rank could do for a row: `x` has only those that this one owns.
  virtual void Project(const Batch& /*batch*/, kernels::TypedInput /*x*/) const {}
  // Gives every rank what Compute needs of each row, with collectives alone.
  virtual void Share(const Batch& batch, kernels::TypedOutput x) const { batch.ShareInputs(x); }
  // This rank's heads or channels of every row.
  virtual void Compute(const Batch& batch, kernels::TypedInput x) const = 0;
  // Gives its partial sum to the batch's reducer.
  virtual void Output(const Batch& batch, Matrix<float> partial) const = 0;

  // From the ranks' sum, on the rank's own rows, to the residual's update.
  virtual kernels::Update Conclude(const Batch& /*batch*/, const kernels::Update& sum) const {
    return sum;
  }

  // For a drafter's attention: puts rows in its KV cache, and does no more. `x` is as for Project.
  virtual void Remember(const Batch& /*batch*/, Matrix<const float> /*x*/) const {}
};

// A loaded shard, and how it is to be run.
struct RankModel {
  kernels::Backend& backend;
  const model::ModelDescription& model;
  const model::Shard& shard;
  const model::EngineConfig& engine;
  const ShardWeights& weights;
  std::span<const int32_t> token_map;  // Engram's.
  // Any thread may call it, to show progress in a long wait. Throws if the epoch has ended.
  std::function<void()> pulse = [] {};
  const PageMemory* pages = nullptr;  // Null: the engine has its own.
  // For constraints. An empty one allows none.
  std::shared_ptr<const text::TokenTable> tokens = std::make_shared<text::TokenTable>();

  model::RankSetup setup() const { return {model, shard, engine, backend.layout()}; }
};

// What a layer is built from. It keeps only the back end, the model and views of the device.
struct LayerContext : RankModel {
  const EngineMemory& memory;
};

// One for each kind of block, in the file of its name.
std::unique_ptr<Sublayer> MakeSublayer(const model::GroupedQueryAttention& kind,
                                       const LayerContext& context, int64_t layer);
std::unique_ptr<Sublayer> MakeSublayer(const model::LatentAttention& kind,
                                       const LayerContext& context, int64_t layer);
std::unique_ptr<Sublayer> MakeSublayer(const model::SparseAttention& kind,
                                       const LayerContext& context, int64_t layer);
std::unique_ptr<Sublayer> MakeSublayer(const model::DeltaAttention& kind,
                                       const LayerContext& context, int64_t layer);
std::unique_ptr<Sublayer> MakeSublayer(const model::ExpertsBlock& kind, const LayerContext& context,
                                       int64_t layer);

}  // namespace ringlet::worker
