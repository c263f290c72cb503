#pragma once

#include "worker/layers/linear.h"
#include "worker/layers/sublayer.h"

namespace ringlet::worker {

// Some of a layer's experts, behind one router: this rank's channels of them, and their routing.
class ExpertGroup {
 public:
  // They are the layer's experts from `first` on, as many as `names` has room for.
  ExpertGroup(const LayerContext& context, int64_t layer, const model::ExpertBuffers& names,
              const kernels::Router& router, int64_t first);

  // As the stages of a Sublayer. Up may be given another input than Route was.
  void Route(const Batch& batch, kernels::TypedInput x) const;
  void Share(const Batch& batch) const { batch.Share(batch.Of(choices_)); }
  void Up(const Batch& batch, kernels::TypedInput x) const;
  void Down(const Batch& batch, Reducer& reducer, Matrix<float> partial) const;

 private:
  kernels::Routing RoutingOf(const Batch& batch) const;
  kernels::TypedOutput HiddenOf(const Batch& batch) const;

  kernels::Backend& backend_;
  kernels::Router router_;
  kernels::Glu glu_;
  Linear logits_;
  Linear shared_gate_;
  DeviceSpan<const float> bias_;
  DeviceSpan<const int32_t> table_;
  kernels::Routing routing_;  // For the largest step.
  Matrix<kernels::Routing::Assignment> choices_;
  kernels::TypedOutput hidden_;
  kernels::ExpertTable experts_;
};

}  // namespace ringlet::worker
