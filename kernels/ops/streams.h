#pragma once

#include "kernels/ops/convolution.h"
#include "kernels/ops/op.h"

namespace ringlet::kernels {

// Attention over a token's own earlier residuals. A row of the residual is a list of entries.
struct DepthMix {
  int64_t entry = 0;    // The running sum, which is the last that is mixed.
  bool starts = false;  // It has had no update yet.
  // An entry's score is projection . (RMSNorm(entry) * score_norm).
  DeviceSpan<const float> score_norm;
  DeviceSpan<const float> projection;
  DeviceSpan<const float> norm;
  float epsilon = 0;
};

// Residuals of several streams, [rows, streams * hidden], other than mHC's.
struct StreamOps : virtual OpTable {
  // RMSNorm of each `width` of the first weight.size columns of x, times `weight`, into the columns
  // of y from `first_column` on.
  Op<void(TypedInput x, int64_t width, DeviceSpan<const float> weight, float epsilon,
          Matrix<float> y, int64_t first_column)>
      NormStreams{this, "NormStreams"};

  // y = the mean over the streams of sigmoid(gates) * x.
  Op<void(Matrix<const float> x, Matrix<const float> gates, TypedOutput y)> MixStreams{
      this, "MixStreams"};

  // Stream i takes 2 * sigmoid(gates[i]) * update.
  Op<void(Matrix<float> residual, Matrix<const float> update, Matrix<const float> gates)>
      AddToStreams{this, "AddToStreams"};

  // Row r of y takes the filter's result for rows[first_row + r].
  Op<void(const ShortConv& conv, DeviceSpan<const TokenRow> rows, int64_t first_row,
          Matrix<float> y)>
      AddConvolved{this, "AddConvolved"};

  // Adds the update to the running sum. y = RMSNorm(the entries, weighted by the softmax of their
  // scores) * norm. The update is scratch.
  Op<void(Matrix<float> residual, Matrix<float> update, const DepthMix& mix, TypedOutput y)>
      MixDepths{this, "MixDepths"};
};

}  // namespace ringlet::kernels
