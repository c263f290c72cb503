#pragma once

#include <cstdint>

#include "core/views.h"
#include "kernels/ops/op.h"
#include "kernels/ops/typed_matrix.h"

namespace ringlet::kernels {

// What gives a token's coefficients for a residual of n = hc_mult copies. There are n for HcPre
// and, unless that is all, n + n * n for HcPost: the update's weights, then the mixing matrix,
// source first.
struct HcWeights {
  int64_t hc_mult = 0;
  DeviceSpan<const float> function;  // [coefficients, hc_mult * hidden]
  DeviceSpan<const float> base;      // [coefficients]
  DeviceSpan<const float> scale;     // One for each kind of coefficient.
  int64_t iterations = 0;
  float epsilon = 0;
  float norm_epsilon = 0;
};

// Hyper-connections (mHC), on a residual [rows, hc_mult * hidden]. The bits do not depend on the
// thread count.
struct HyperConnectionOps : virtual OpTable {
  // The norm, the projection and all of Sinkhorn's iterations.
  Op<void(Matrix<const float> residual, const HcWeights& weights, Matrix<float> coefficients)>
      HcCoefficients{this, "HcCoefficients"};

  // y = RMSNorm(the weighted sum of the copies) * norm. With no coefficients, of the first copy.
  // With no `norm`, it is the sum itself.
  Op<void(Matrix<const float> residual, Matrix<const float> coefficients,
          DeviceSpan<const float> norm, float epsilon, TypedOutput y)>
      HcPre{this, "HcPre"};

  // Mixes the copies and adds the update to each. With no coefficients, each becomes the update.
  Op<void(Matrix<float> residual, Matrix<const float> update, Matrix<const float> coefficients)>
      HcPost{this, "HcPost"};

  // Writes the mean of each row's copies to the columns of y from `first_column` on.
  Op<void(Matrix<const float> residual, int64_t hidden, Matrix<float> y, int64_t first_column)>
      HcMean{this, "HcMean"};

  // A row of `memory` is a key for each copy and then a value, which is added to each copy as far
  // as that matches its key. Each key is replaced by what was added.
  Op<void(Matrix<float> residual, Matrix<float> memory, DeviceSpan<const float> query_weight,
          DeviceSpan<const float> key_weight, float epsilon)>
      EngramGate{this, "EngramGate"};
};

}  // namespace ringlet::kernels
