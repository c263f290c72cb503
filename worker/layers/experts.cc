#include <vector>

#include "worker/layers/linear.h"
#include "worker/layers/sublayer.h"

namespace ringlet::worker {
namespace {

using model::Role;

// Tensor-parallel MoE: every rank runs the whole router, and its own channels of the top-k experts.
class Experts final : public Sublayer {
 public:
  Experts(const model::ExpertsBlock& block, const LayerContext& context, int64_t layer)
      : backend_(context.backend), block_(block) {
    const ShardWeights& weights = context.weights;
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kExperts, layer);
    router_ = {weights.MatrixOf(Role::kRouter, layer), buffers.Rows("logits")};
    router_bias_ = weights.VectorOf(Role::kRouterBias, layer);
    router_table_ = weights.IndicesOf(Role::kRouterTable, layer);
    routing_ = {buffers.Span<int32_t>("offsets"),
                buffers.Span<kernels::Routing::Assignment>("assignments"),
                buffers.Span<kernels::Routing::Assignment>("ungrouped"),
                buffers.Span<int64_t>("token_counts")};
    hidden_ = buffers.Rows("hidden");

    std::vector<kernels::Expert> experts(block.experts_in_all());
    for (int64_t e = 0; e < std::ssize(experts); ++e) {
      experts[e] = {weights.MatrixOf(Role::kGate, layer, e), weights.MatrixOf(Role::kUp, layer, e),
                    weights.MatrixOf(Role::kDown, layer, e)};
    }
    experts_ = buffers.Fill("experts", experts);
  }

  void Run(const Batch& batch, Matrix<const float> x, Matrix<float> partial) const override {
    const int64_t per_token = block_.router.experts_per_token();
    kernels::Routing routing = routing_;
    routing.assignments.size = routing.scratch.size = x.rows * per_token;
    const Matrix<float> logits =
        block_.router.routes() ? router_.Run(backend_, x) : router_.output.Top(x.rows);
    backend_.Route(block_.router, {logits, router_bias_, router_table_, batch.rows}, routing,
                   batch.digest);

    const Matrix<float> hidden =
        Shaped(hidden_.Flat(), x.rows * per_token, hidden_.cols / per_token);
    backend_.ExpertsUp(x, routing, experts_, block_.limit, hidden);
    batch.reducer->ExpertsDown(hidden, routing, experts_, partial);
  }

 private:
  kernels::Backend& backend_;
  const model::ExpertsBlock& block_;
  Linear router_;
  DeviceSpan<const float> router_bias_;
  DeviceSpan<const int32_t> router_table_;
  kernels::Routing routing_;  // For the largest step.
  Matrix<float> hidden_;
  DeviceSpan<const kernels::Expert> experts_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeSublayer(const model::ExpertsBlock& kind, const LayerContext& context,
                                       int64_t layer) {
  return std::make_unique<Experts>(kind, context, layer);
}

}  // namespace ringlet::worker
