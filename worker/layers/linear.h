#pragma once

#include "kernels/ops/gemm.h"

namespace ringlet::worker {

// A linear layer, and the buffer for its output.
struct Linear {
  kernels::Weight weight;
  Matrix<float> output;
  DeviceSpan<const float> bias;

  // scale * x * weight^T + bias.
  Matrix<float> Run(const kernels::GemmOps& ops, Matrix<const float> x, float scale = 1) const {
    RINGLET_CHECK(output.cols == weight.rows && x.rows <= output.rows);
    ops.Linear(x, weight, bias, scale, output.Top(x.rows));
    return output.Top(x.rows);
  }
};

}  // namespace ringlet::worker
