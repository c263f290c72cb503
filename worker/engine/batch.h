#pragma once

#include <algorithm>

#include "kernels/ops/delta_rule.h"
#include "kernels/ops/rows.h"
#include "worker/collective/collective.h"

namespace ringlet::worker {

class Reducer;

// A step's rows on the device, or one half of them, as each layer is given them.
//
// In a large step each rank owns a share of the rows. Between a reduce-scatter and an all-gather it
// works on those alone, so that no rank repeats another's work. In a small one every rank owns all.
struct Batch {
  // Shares and halves are multiples of this, so that any row's bytes add up to whole int64.
  static constexpr int64_t kRowUnit = 8;

  // Its rows of a buffer that has the whole step's.
  template <class Rows>
  Rows Of(Rows step) const {
    return step.Slice(first_row, rows.size);
  }

  // This rank's own, of a matrix that has the batch's first rows.
  template <class Rows>
  Rows Own(Rows all) const {
    if (share == 0) return all;
    const int64_t first = std::min(all.rows, Index(collective->rank()) * share);
    return all.Slice(first, std::min(share, all.rows - first));
  }
  template <class Rows>
  Rows OwnOf(Rows step) const {
    return Own(Of(step));
  }
  DeviceSpan<const kernels::TokenRow> own_rows() const {
    return Own(Matrix<const kernels::TokenRow>{rows.data, rows.size, 1}).Flat();
  }

  // A sequence has a row at least, so no more than these can have begun.
  kernels::SequenceRows sequences() const {
    return {rows, first_row, offsets.First(std::min(offsets.size, first_row + rows.size + 1))};
  }

  // Gives every rank the rows that their owners have made.
  template <class T>
  void Share(Matrix<T> all, Passing passing = Passing::kExact) const {
    static_assert(sizeof(T) % 4 == 0);
    constexpr int64_t kWords = sizeof(T) / 4;
    if (share == 0) return;
    collective->AllGather({reinterpret_cast<float*>(all.data), all.Flat().size * kWords},
                          share * all.cols * kWords, passing);
  }

  void ShareInputs(kernels::TypedOutput all) const {
    Share(all.As<float>(), all.dtype == DType::kF32 ? gemm_inputs : Passing::kExact);
  }

  // Without the rows that go no further.
  Batch Continuing() const {
    Batch rest = *this;
    rest.rows = rows.First(std::min(rows.size, continuing));
    return rest;
  }

  DeviceSpan<const kernels::TokenRow> rows;
  int64_t first_row = 0;  // In the step.
  int64_t share = 0;      // The rows that each rank owns, or 0 if all own all.
  // Attention that `narrows` caches all the rows, but needs the output of only this many.
  int64_t continuing = INT64_MAX;
  // Sequence i has the step's rows [offsets[i], offsets[i + 1]), of which the batch may have none.
  DeviceSpan<const int32_t> offsets;
  Matrix<const float> cos_sin;        // Of the model's own RoPE.
  Matrix<const int32_t> block_table;  // By slot.
  DeviceSpan<uint64_t> digest;        // Of the choices on which the ranks must agree.
  Collective* collective = nullptr;
  Reducer* reducer = nullptr;
  Passing gemm_inputs = Passing::kExact;  // Of those that are still F32.
};

}  // namespace ringlet::worker
