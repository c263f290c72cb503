#pragma once

#include "worker/layers/sublayer.h"

namespace ringlet::worker {

// A compressor: it projects tokens, pools each run of them into an entry, and normalises that.
class Compressor {
 public:
  struct Roles {
    model::Role value, gate, bias, norm;
  };

  // `pools` is false for a maker whose input is already entries.
  Compressor(const SublayerParts& parts, int64_t layer, const Roles& roles, bool pools);

  // A row for each of x, in scratch memory. Those of tokens that complete no entry mean nothing.
  Matrix<float> Run(const Batch& batch, Matrix<const float> x, Scratch& scratch) const;

  void CopySlot(int64_t from, int64_t to) const;

 private:
  kernels::Backend& backend_;
  float epsilon_;
  bool pools_;
  kernels::Weight value_;
  kernels::Weight gate_;
  DeviceSpan<const float> norm_;
  kernels::CompressorState compressor_;
};

}  // namespace ringlet::worker
