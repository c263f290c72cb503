#pragma once

#include <memory>

#include "kernels/ops/backend.h"
#include "worker/collective/collective.h"

namespace ringlet::worker {

// How a sublayer's last, row-parallel GEMM becomes a sum over the ranks.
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

std::unique_ptr<Reducer> MakeFloatReducer(kernels::Backend& backend, Collective& collective);
// Exact mode's. `sums` has a row for each token, of one more than the hidden size.
std::unique_ptr<Reducer> MakeExactReducer(kernels::Backend& backend, Collective& collective,
                                          Matrix<int64_t> sums);

}  // namespace ringlet::worker
