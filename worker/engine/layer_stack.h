#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/function_ref.h"
#include "worker/layers/residual.h"

namespace ringlet::worker {

// From the embedding to the final norm: the model's own layers, or a drafter's.
class LayerStack final {
 public:
  // Only the step's first rows go on past this layer's KV cache.
  struct Narrowing {
    int64_t layer = -1;
    int64_t rows = 0;
  };
  // Is shown the rank's own rows of the residual, as each layer is about to read them.
  using Observer = FunctionRef<void(int64_t layer, const Batch&, Matrix<const float> residual)>;

  // Makes the first layer's input of the rank's own rows of the embedding. It may use the scratch
  // memory, and may give all of the residual's streams.
  using Entry = FunctionRef<Matrix<float>(const Batch&, Matrix<float> embedding)>;

  LayerStack(const LayerContext& context, LayerRange range, EngramMemory* engram);

  // Runs a step whole, or as two halves, of which the links carry one while the other computes. It
  // gives each its cos_sin, and leaves it with the rows that came through every layer. Returns the
  // LM head's input, for each rank's own rows. That is valid until any stack runs again.
  kernels::TypedOutput Run(
      std::span<Batch> halves, Narrowing narrowing, Observer observe,
      Entry entry = [](const Batch&, Matrix<float> embedding) { return embedding; }) const;
  // After Run: the same before its norm.
  Matrix<const float> Unnormed(const Batch& batch) const;

  // As Sublayer::Remember, for every layer.
  void Remember(const Batch& batch, Matrix<const float> x) const;

 private:
  class Pass;

  kernels::Backend& backend_;
  const model::ModelDescription& model_;
  Extent<Vocabulary> vocabulary_;
  kernels::Weight embedding_;
  EngramMemory* engram_;  // Or null.
  std::unique_ptr<Residual> residual_;
  std::vector<std::unique_ptr<Sublayer>> sublayers_;  // Attention, then experts, for each layer.
  DeviceSpan<const float> frequencies_;
  Matrix<float> cos_sin_;
  kernels::TypedOutput normed_;
  Matrix<float> update_;
};

kernels::Weight HeadOf(const RankModel& rank);

}  // namespace ringlet::worker
