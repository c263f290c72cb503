#pragma once

#include "kernels/ops/rows.h"

namespace ringlet::worker {

// The same values, with a row for each `width` of them.
template <class T>
Matrix<T> ByHead(Matrix<T> x, int64_t width) {
  return {x.data, x.rows * (x.cols / width), width};
}

// GateRows on each head of x. A row of the gate's logits has equally many for each head.
inline void GateHeads(const kernels::RowOps& ops, Matrix<const float> x, int64_t width,
                      kernels::OutputGate gate, kernels::TypedOutput y) {
  if (x.cols == 0) return;
  const Matrix<const float> heads = ByHead(x, width);
  gate.logits = ByHead(gate.logits.Top(x.rows), gate.logits.cols / (x.cols / width));
  ops.GateRows(heads, gate, {y.dtype, y.data, heads.rows, width});
}

}  // namespace ringlet::worker
