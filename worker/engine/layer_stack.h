#pragma once

#include <memory>
#include <span>
#include <vector>

#include "worker/layers/residual.h"

namespace ringlet::worker {

// From the embedding to the final norm: the model's own layers, or a drafter's.
class LayerStack {
 public:
  // Only the first `rows` go on past this layer's caches.
  struct Narrowing {
    int64_t layer = -1;
    int64_t rows = 0;
  };
  // Is shown the residual as each layer is about to read it.
  using Observer = FunctionRef<void(int64_t layer, Matrix<const float> state)>;

  LayerStack(const SublayerParts& parts, LayerRange range, EngramMemory* engram);

  // Returns what the head reads, in the workspace. It makes the batch's turns itself.
  Matrix<const float> Run(Batch batch, Narrowing narrowing, Observer observe) const;

  // Attention, then experts, for each layer.
  std::span<const std::unique_ptr<Sublayer>> sublayers() const { return sublayers_; }
  void CopySlot(int64_t from, int64_t to) const;

 private:
  kernels::Backend& backend_;
  const model::ModelDescription& model_;
  Extent<Vocabulary> vocabulary_;
  kernels::Weight embedding_;
  DeviceSpan<const float> frequencies_;
  std::unique_ptr<Residual> residual_;
  std::vector<std::unique_ptr<Sublayer>> sublayers_;
};

kernels::Weight HeadOf(const SublayerParts& parts);

}  // namespace ringlet::worker
