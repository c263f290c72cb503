#include <vector>

#include "worker/layers/linear.h"
#include "worker/layers/sublayer.h"

namespace ringlet::worker {
namespace {

using model::Role;

// Tensor-parallel MoE: a row's owner routes it, and every rank runs its own channels of the top-k
// experts.
class Experts final : public Sublayer {
 public:
  Experts(const model::ExpertsBlock& block, const LayerContext& context, int64_t layer)
      : backend_(context.backend), block_(block) {
    const ShardWeights& weights = context.weights;
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kExperts, layer);
    router_ = {weights.MatrixOf(Role::kRouter, layer), buffers.Rows("router_logits")};
    router_bias_ = weights.VectorOf(Role::kRouterBias, layer);
    router_table_ = weights.IndicesOf(Role::kRouterTable, layer);
    routing_ = {buffers.Span<int32_t>("offsets"),
                buffers.Span<kernels::Routing::Assignment>("assignments"),
                {},
                buffers.Span<int64_t>("token_counts")};
    choices_ = buffers.Rows<kernels::Routing::Assignment>("choices");
    hidden_ = buffers.Typed("hidden", context.engine);

    std::vector<kernels::Expert> experts(block.experts_in_all());
    for (int64_t e = 0; e < std::ssize(experts); ++e) {
      experts[e] = {weights.MatrixOf(Role::kGate, layer, e), weights.MatrixOf(Role::kUp, layer, e),
                    weights.MatrixOf(Role::kDown, layer, e)};
    }
    experts_ = {experts, buffers.Fill("experts", experts), block.router.shared_expert};
  }

  void Project(const Batch& batch, kernels::TypedInput x) const override {
    const Matrix<float> logits = batch.OwnOf(router_.output);
    const kernels::LinearJob job{.x = x, .weight = router_.weight, .y = logits};
    const kernels::RouterInputs inputs{logits, router_bias_, router_table_, batch.own_rows()};
    if (batch.share == 0)
      return backend_.LinearAndRoute(job, block_.router, inputs, RoutingOf(batch), batch.digest);
    backend_.Linears({&job, 1});
    backend_.SelectExperts(block_.router, inputs, batch.OwnOf(choices_).Flat());
  }

  void Share(const Batch& batch, kernels::TypedOutput x) const override {
    batch.Share(batch.Of(choices_));
    Sublayer::Share(batch, x);
  }

  void Compute(const Batch& batch, kernels::TypedInput x) const override {
    if (batch.share > 0) backend_.GroupByExpert(block_.router, RoutingOf(batch), batch.digest);
    backend_.ExpertsUp(x, RoutingOf(batch), experts_, block_.limit, HiddenOf(batch));
  }

  void Output(const Batch& batch, Matrix<float> partial) const override {
    batch.reducer->ExpertsDown(batch, HiddenOf(batch), RoutingOf(batch), experts_, partial);
  }

 private:
  kernels::Routing RoutingOf(const Batch& batch) const {
    kernels::Routing routing = routing_;
    routing.scratch = batch.Of(choices_).Flat();
    routing.assignments.size = routing.scratch.size;
    return routing;
  }

  kernels::TypedOutput HiddenOf(const Batch& batch) const {
    return {hidden_.dtype, hidden_.data, batch.rows.size * choices_.cols,
            hidden_.cols / choices_.cols};
  }

  kernels::Backend& backend_;
  const model::ExpertsBlock& block_;
  Linear router_;
  DeviceSpan<const float> router_bias_;
  DeviceSpan<const int32_t> router_table_;
  kernels::Routing routing_;  // For the largest step.
  Matrix<kernels::Routing::Assignment> choices_;
  kernels::TypedOutput hidden_;
  kernels::ExpertTable experts_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeSublayer(const model::ExpertsBlock& kind, const LayerContext& context,
                                       int64_t layer) {
  return std::make_unique<Experts>(kind, context, layer);
}

}  // namespace ringlet::worker
