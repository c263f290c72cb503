#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/extent.h"
#include "kernels/ops/op.h"
#include "kernels/ops/rows.h"
#include "kernels/ops/tuned_format.h"
#include "kernels/ops/views.h"

namespace ringlet::kernels {

// A linear layer from some columns of a matrix into some columns of another.
struct LinearGroup {
  Weight weight;
  int64_t first_input = 0;
  int64_t first_output = 0;
  int64_t carried = 0;  // The next inputs are copied to the next outputs.
};

struct LinearGroups {
  static constexpr int64_t kAlignedInputs = 128;

  LinearGroups() = default;
  // `on_device` is a copy of `on_host`.
  LinearGroups(std::span<const LinearGroup> on_host, DeviceSpan<const LinearGroup> on_device)
      : blocks(on_device) {
    for (int entry = 0; const LinearGroup& group : on_host) {
      formats.Add(entry++, TunedFormatOf(group.weight));
      aligned = aligned && group.carried == 0 && group.first_input % kAlignedInputs == 0 &&
                group.weight.cols % kTypedColumns == 0;
      most_inputs = std::max(most_inputs, group.weight.cols);
      most_outputs = std::max(most_outputs, group.weight.rows);
    }
  }

  DeviceSpan<const LinearGroup> blocks;
  int64_t most_inputs = 0;  // Of any group's weight, as is the next.
  int64_t most_outputs = 0;
  TableFormats formats;
  bool aligned = true;  // Each starts at a multiple of kAlignedInputs, and carries nothing.
};

// Embeddings and dense linear layers, in every weight format.
struct GemmOps : virtual OpTable {
  // y[r] = the embedding of rows[r].token, or zero if the token is outside `tokens`, which `table`
  // holds for a kernel that CanEmbed.
  Op<void(const Weight& table, Extent<Vocabulary> tokens, DeviceSpan<const TokenRow> rows,
          Matrix<float> y)>
      Embed{this, "Embed"};

  // y = scale * x * weight^T + bias. `bias` is empty, or one row for all, or a row for each. The
  // bits do not depend on the thread count.
  Op<void(TypedInput x, const Weight& weight, DeviceSpan<const float> bias, float scale,
          Matrix<float> y)>
      Linear{this, "Linear"};

  // Each group's GEMM on its own columns of x. Other columns of y are left as they are.
  Op<void(Matrix<const float> x, const LinearGroups& groups, TypedOutput y)> GroupedLinear{
      this, "GroupedLinear"};

  // Exact mode's Linear. `sums` is [rows, outputs + 1], as rules/fixed_sums.h describes, with a
  // term for each `cell` inputs, which is a value of quant::CellOf.
  Op<void(TypedInput x, const Weight& weight, int64_t cell, Matrix<int64_t> sums)> LinearCells{
      this, "LinearCells"};

  // From such sums to floats. A row that had a term out of range becomes NaN.
  Op<void(Matrix<const int64_t> sums, Matrix<float> y)> WidenSums{this, "WidenSums"};
};

}  // namespace ringlet::kernels
