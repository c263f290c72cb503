#pragma once

#include <memory>

#include "kernels/ops/backend.h"
#include "model/footprint.h"
#include "worker/collective/collective.h"

namespace ringlet::worker {

// How a sublayer's last product becomes a sum over the ranks. Exact mode is another one of these.
class Reducer {
 public:
  virtual ~Reducer() = default;

  // A sublayer ends with one of these two. `stride` is the inputs of each head, or group of them.
  // `update` means nothing until Sum.
  virtual void Linear(Matrix<const float> x, const kernels::Weight& weight, int64_t stride,
                      Matrix<float> update) const = 0;
  virtual void ExpertsDown(Matrix<const float> hidden, const kernels::Routing& routing,
                           DeviceSpan<const kernels::Expert> experts,
                           Matrix<float> update) const = 0;
  virtual void Sum(Matrix<float> update) const = 0;

  // Sums values that are zero on all ranks but one. Their storage is a whole number of pairs.
  virtual void Gather(DeviceSpan<float> values) const = 0;
};

std::unique_ptr<Reducer> MakeReducer(kernels::Backend& backend, Collective& collective,
                                     int64_t hidden, const model::EngineConfig& engine);

}  // namespace ringlet::worker
