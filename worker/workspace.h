#pragma once

#include "kernels/backend.h"
#include "model/block_sizes.h"
#include "worker/collective.h"
#include "worker/epilogue.h"

namespace ringlet {

// The device memory that layers share, sized for the largest step. FootprintOf counts it.
struct Workspace {
  Workspace(Backend& backend, const ModelDescription& model, const Shard& shard,
            const Capacity& capacity);

  Sequences sequences;
  DeviceSpan<uint64_t> digest;
  DeviceSpan<TokenRow> rows;
  DeviceSpan<float> normed;
  DeviceSpan<float> update;
  DeviceSpan<float> turns;
  DeviceSpan<float> scratch;
  Routing routing;
  DeviceSpan<ScoredEntry> selection;
  DeviceSpan<ScoredEntry> pool;
};

// One step's rows, as each block is given them.
struct Batch {
  DeviceSpan<const TokenRow> rows;
  Matrix<const float> turns;
  const Workspace& space;
  Collective& collective;
  const Epilogue& epilogue;

  Batch With(DeviceSpan<const TokenRow> other_rows) const {
    return {other_rows, turns, space, collective, epilogue};
  }
};

// One block's turn at the scratch memory. WidthsOf must know all that it takes.
class Scratch {
 public:
  Scratch(Backend& backend, const Batch& batch) : backend_(backend), rest_(batch.space.scratch) {}

  Matrix<float> Take(int64_t rows, int64_t cols) {
    const Matrix<float> taken = Shaped(rest_, rows, cols);
    rest_ = rest_.Slice(rows * cols, rest_.size - rows * cols);
    return taken;
  }

  // x * weight^T, in memory that it takes.
  Matrix<float> Project(Matrix<const float> x, const Weight& weight,
                        DeviceSpan<const float> bias = {}, float scale = 1) {
    const Matrix<float> y = Take(x.rows, weight.rows);
    backend_.Project(x, weight, bias, scale, y);
    return y;
  }

 private:
  Backend& backend_;
  DeviceSpan<float> rest_;
};

}  // namespace ringlet
