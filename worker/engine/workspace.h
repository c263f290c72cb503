#pragma once

#include "kernels/ops/backend.h"
#include "model/block_sizes.h"
#include "worker/collective/collective.h"
#include "worker/layers/reducer.h"

namespace ringlet::worker {

// The device memory that layers share, sized for the largest step. FootprintOf counts it.
struct Workspace {
  Workspace(kernels::Backend& backend, const model::ModelDescription& model,
            const model::Shard& shard, const model::EngineConfig& engine);

  kernels::Sequences sequences;
  DeviceSpan<uint64_t> digest;
  DeviceSpan<kernels::TokenRow> rows;
  DeviceSpan<float> normed;
  DeviceSpan<float> update;
  DeviceSpan<float> cos_sin;
  DeviceSpan<float> scratch;
  kernels::Routing routing;
  DeviceSpan<kernels::ScoredIndex> selection;
  DeviceSpan<kernels::ScoredIndex> pool;
};

// One step's rows, as each block is given them.
struct Batch {
  DeviceSpan<const kernels::TokenRow> rows;
  Matrix<const float> cos_sin;
  const Workspace& space;
  Collective& collective;
  const Reducer& reducer;

  Batch With(DeviceSpan<const kernels::TokenRow> other_rows) const {
    return {other_rows, cos_sin, space, collective, reducer};
  }
};

// One block's turn at the scratch memory. WidthsOf must know all that it takes.
class Scratch {
 public:
  Scratch(kernels::Backend& backend, const Batch& batch)
      : backend_(backend), rest_(batch.space.scratch) {}

  Matrix<float> Take(int64_t rows, int64_t cols) {
    const Matrix<float> taken = Shaped(rest_, rows, cols);
    rest_ = rest_.Slice(rows * cols, rest_.size - rows * cols);
    return taken;
  }

  // x * weight^T, in memory that it takes.
  Matrix<float> Linear(Matrix<const float> x, const kernels::Weight& weight,
                       DeviceSpan<const float> bias = {}, float scale = 1) {
    const Matrix<float> y = Take(x.rows, weight.rows);
    backend_.Linear(x, weight, bias, scale, y);
    return y;
  }

 private:
  kernels::Backend& backend_;
  DeviceSpan<float> rest_;
};

}  // namespace ringlet::worker
