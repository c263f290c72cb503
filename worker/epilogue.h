#pragma once

#include <memory>

#include "kernels/backend.h"
#include "model/footprint.h"
#include "worker/collective.h"

namespace ringlet {

// How a sublayer's last product becomes a sum over the ranks. Exact mode is another one of these.
class Epilogue {
 public:
  virtual ~Epilogue() = default;

  // A sublayer ends with one of these two. `stride` is the inputs of each head, or group of them.
  // `update` means nothing until Sum.
  virtual void Project(Matrix<const float> x, const Weight& weight, int64_t stride,
                       Matrix<float> update) const = 0;
  virtual void ExpertsDown(Matrix<const float> hidden, const Routing& routing,
                           DeviceSpan<const Expert> experts, Matrix<float> update) const = 0;
  virtual void Sum(Matrix<float> update) const = 0;

  // Sums values that are zero on all ranks but one. Their storage is a whole number of pairs.
  virtual void Gather(DeviceSpan<float> values) const = 0;
};

std::unique_ptr<Epilogue> MakeEpilogue(Backend& backend, Collective& collective, int64_t hidden,
                                       const Capacity& capacity);

}  // namespace ringlet
