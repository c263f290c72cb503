#pragma once

#include "worker/layers/linear.h"
#include "worker/layers/sublayer.h"

namespace ringlet::worker {

// Projects tokens, pools each run of them into a compressed KV row, and normalises that.
class Compressor {
 public:
  struct Roles {
    model::Role value, gate, bias, norm;
  };

  // One whose buffers have no gates only projects and normalises.
  Compressor(const model::SparseAttention& kind, const LayerContext& context, int64_t layer,
             const Roles& roles, const model::CompressorBuffers& names);

  // A row for each of x. Those of tokens that complete no compressed row mean nothing.
  Matrix<float> Run(const Batch& batch, Matrix<const float> x) const;

 private:
  bool pools() const { return gate_.output.cols > 0; }

  kernels::Backend& backend_;
  float epsilon_;
  Linear value_;
  Linear gate_;
  DeviceSpan<const float> norm_;
  kernels::CompressorState state_;
  Matrix<float> output_;
};

}  // namespace ringlet::worker
