#pragma once

#include <memory>

#include "kernels/ops/backend.h"
#include "worker/engine/batch.h"

namespace ringlet::worker {

// How a sublayer's last, row-parallel GEMM becomes a sum over the ranks.
class Reducer {
 public:
  virtual ~Reducer() = default;

  // A sublayer ends with one of these two. `stride` is the inputs of each head, or group of them.
  // `update` has the batch's rows, and means nothing until Collect.
  virtual void Linear(const Batch& batch, kernels::TypedInput x, const kernels::Weight& weight,
                      int64_t stride, Matrix<float> update) = 0;
  virtual void ExpertsDown(const Batch& batch, kernels::TypedInput hidden,
                           const kernels::Routing& routing, const kernels::ExpertTable& experts,
                           Matrix<float> update) = 0;
  // With collectives alone. No other may come between this and the use of what Collect returns,
  // unless the ranks own shares of the batch.
  virtual void Sum(const Batch& batch, Matrix<float> update) = 0;
  // The rank's own rows.
  virtual kernels::Update Collect(const Batch& batch, Matrix<float> update) = 0;

  // Sums values that are zero on all ranks but one, for each rank's own rows. Their storage is a
  // whole number of pairs.
  virtual void Gather(const Batch& batch, Matrix<float> values) = 0;
};

// Sums the batch's `values`, of which a rank's share of rows has `share`, for each rank's own rows.
template <class T>
void SumForOwners(const Batch& batch, DeviceSpan<T> values, int64_t share) {
  share == 0 ? batch.collective->AllReduce(values) : batch.collective->ReduceScatter(values, share);
}

std::unique_ptr<Reducer> MakeFloatReducer(kernels::Backend& backend);
// Exact mode's. `sums` has a row for each token, of one more than the hidden size.
std::unique_ptr<Reducer> MakeExactReducer(kernels::Backend& backend, Matrix<int64_t> sums);

}  // namespace ringlet::worker
