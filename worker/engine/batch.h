#pragma once

#include "kernels/ops/rows.h"
#include "worker/collective/collective.h"
#include "worker/layers/reducer.h"

namespace ringlet::worker {

// The first sequences of a batch, and their rows.
struct BatchPrefix {
  int64_t sequences = 0;
  int64_t rows = 0;
};

// One step's rows on the device, as each layer is given them.
struct Batch {
  DeviceSpan<const kernels::TokenRow> rows;
  DeviceSpan<const int32_t> offsets;  // Sequence i has rows [offsets[i], offsets[i + 1]).
  Matrix<const float> cos_sin;        // Of the model's own RoPE.
  Matrix<const int32_t> block_table;  // By slot.
  DeviceSpan<uint64_t> digest;        // Of the choices on which the ranks must agree.
  Collective* collective = nullptr;
  const Reducer* reducer = nullptr;

  Batch First(BatchPrefix prefix) const {
    Batch first = *this;
    first.rows = rows.First(prefix.rows);
    first.offsets = offsets.First(prefix.sequences + 1);
    return first;
  }
};

}  // namespace ringlet::worker
