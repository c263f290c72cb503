#pragma once

#include "kernels/ops/fused.h"
#include "kernels/ops/gemm.h"
#include "worker/engine/batch.h"

namespace ringlet::worker {

// A linear layer, and the buffer for its output.
struct Linear {
  kernels::Weight weight;
  Matrix<float> output;
  DeviceSpan<const float> bias;

  // scale * x * weight^T + bias.
  Matrix<float> Run(const kernels::GemmOps& ops, kernels::TypedInput x, float scale = 1) const {
    RINGLET_CHECK(output.cols == weight.rows && x.rows <= output.rows);
    ops.Linear(x, weight, bias, scale, output.Top(x.rows));
    return output.Top(x.rows);
  }

  // The same, for Linears: into the output's first rows, or into those that the rank owns.
  kernels::LinearJob Job(kernels::TypedInput x) const {
    return {x, weight, bias, 1, output.Top(x.rows)};
  }
  kernels::LinearJob OwnJob(const Batch& batch, kernels::TypedInput x, float scale = 1) const {
    return {x, weight, bias, scale, batch.OwnOf(output)};
  }
};

}  // namespace ringlet::worker
