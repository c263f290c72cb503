#include "worker/layers/expert_group.h"

namespace ringlet::worker {

ExpertGroup::ExpertGroup(const LayerContext& context, int64_t layer,
                         const model::ExpertBuffers& names, const kernels::Router& router,
                         int64_t first)
    : backend_(context.backend), router_(router), glu_(context.model.layers[layer].experts.glu) {
  using model::Role;
  const ShardWeights& weights = context.weights;
  const PartBuffers& buffers = context.memory.Of(model::PartKind::kExperts, layer);
  routing_ = {buffers.Span<int32_t>(names.offsets),
              buffers.Span<kernels::Routing::Assignment>(names.assignments)};
  if (router.routes()) {
    logits_ = {weights.MatrixOf(Role::kRouter, layer), buffers.Rows("router_logits")};
    shared_gate_ = {weights.MatrixOf(Role::kSharedGate, layer), buffers.Rows("shared_logits")};
    bias_ = weights.VectorOf(Role::kRouterBias, layer);
    table_ = weights.IndicesOf(Role::kRouterTable, layer);
    routing_.totals = buffers.Span<int64_t>("token_counts");
  }
  choices_ = buffers.Rows<kernels::Routing::Assignment>(names.choices);
  hidden_ = buffers.Typed(names.hidden, context.engine);

  std::vector<kernels::Expert> experts(buffers.Span<kernels::Expert>(names.experts).size);
  for (int64_t e = first; kernels::Expert & expert : experts) {
    expert = {weights.MatrixOf(Role::kGate, layer, e), weights.MatrixOf(Role::kUp, layer, e),
              weights.MatrixOf(Role::kDown, layer, e)};
    ++e;
  }
  experts_ = {experts, buffers.Fill(names.experts, experts), router.shared_expert};
}

void ExpertGroup::Route(const Batch& batch, kernels::TypedInput x) const {
  const kernels::LinearJob job = logits_.OwnJob(batch, x);
  const kernels::LinearJob gate = shared_gate_.OwnJob(batch, x);
  const kernels::RouterInputs inputs{job.y, bias_, table_, batch.own_rows(), gate.y.Flat()};
  if (batch.share == 0) {
    if (gate.y.cols > 0) backend_.Linears({&gate, 1});
    return backend_.LinearAndRoute(job, router_, inputs, RoutingOf(batch), batch.digest);
  }
  backend_.Linears(std::array{job, gate});
  backend_.SelectExperts(router_, inputs, batch.OwnOf(choices_).Flat());
}

void ExpertGroup::Up(const Batch& batch, kernels::TypedInput x) const {
  if (batch.share > 0) backend_.GroupByExpert(router_, RoutingOf(batch), batch.digest);
  backend_.ExpertsUp(x, RoutingOf(batch), experts_, glu_, HiddenOf(batch));
}

void ExpertGroup::Down(const Batch& batch, Reducer& reducer, Matrix<float> partial) const {
  reducer.ExpertsDown(batch, HiddenOf(batch), RoutingOf(batch), experts_, partial);
}

kernels::Routing ExpertGroup::RoutingOf(const Batch& batch) const {
  kernels::Routing routing = routing_;
  routing.scratch = batch.Of(choices_).Flat();
  routing.assignments.size = routing.scratch.size;
  return routing;
}

kernels::TypedOutput ExpertGroup::HiddenOf(const Batch& batch) const {
  return {hidden_.dtype, hidden_.data, batch.rows.size * choices_.cols,
          hidden_.cols / choices_.cols};
}

}  // namespace ringlet::worker
