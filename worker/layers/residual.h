#pragma once

#include <memory>

#include "worker/layers/engram.h"
#include "worker/layers/sublayer.h"

namespace ringlet::worker {

// Some consecutive layers.
struct LayerRange {
  int64_t first = 0;
  int64_t end = 0;
};

// The residual stream, of the rows that this rank owns. Sublayers are numbered from 0 in the order
// that they run, two to a layer, and the LM head comes after the last.
class Residual {
 public:
  virtual ~Residual() = default;

  // Takes in the output of the sublayer before `next`, or the embedding, and writes the normed
  // input of `next`. A step's later calls may have only the first rows of its earlier ones.
  // Returns the state itself.
  virtual Matrix<const float> Advance(const Batch& batch, int64_t next,
                                      const kernels::Update& update,
                                      kernels::TypedOutput input) const = 0;

  // Does what needs no output of `sublayer`, while that is on the links.
  virtual void WhileSumming(const Batch& /*batch*/, int64_t /*sublayer*/) const {}

  // The LM head's input before its norm, in `spare`. Only DSpark's residual has this.
  virtual Matrix<const float> Unnormed(const Batch& /*batch*/, Matrix<float> /*spare*/) const {
    return {};
  }
};

// `memory` is null for a model without Engram, and must otherwise outlive the residual.
std::unique_ptr<Residual> MakeResidual(const LayerContext& context, LayerRange range,
                                       EngramMemory* memory);

std::unique_ptr<Residual> MakeGatedResidual(const LayerContext& context, LayerRange range,
                                            EngramMemory* memory);
std::unique_ptr<Residual> MakeDepthResidual(const LayerContext& context, LayerRange range);

// Where the tensors are by which a sublayer, or the LM head, reads the residual.
struct Reading {
  int64_t layer;
  model::HcUse use;
  DeviceSpan<const float> norm;
};

// By sublayer.
std::vector<Reading> ReadingsOf(const LayerContext& context, LayerRange range);

}  // namespace ringlet::worker
