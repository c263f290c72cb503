#include <vector>

#include "worker/layers/sublayer.h"

namespace ringlet::worker {
namespace {

DeviceSpan<const kernels::Expert> StoreExpertTable(const SublayerParts& parts, int64_t layer) {
  std::vector<kernels::Expert> table(parts.model.layers[layer].experts.experts_in_all());
  for (int64_t e = 0; e < std::ssize(table); ++e) {
    table[e] = {parts.weights.MatrixOf(model::Role::kGate, layer, e),
                parts.weights.MatrixOf(model::Role::kUp, layer, e),
                parts.weights.MatrixOf(model::Role::kDown, layer, e)};
  }
  return parts.backend.Store<kernels::Expert>(table);
}

// Every rank runs the whole router, and its own channels of the experts that it picks.
class Experts final : public Sublayer {
 public:
  Experts(const SublayerParts& parts, int64_t layer)
      : backend_(parts.backend),
        block_(parts.model.layers[layer].experts),
        widest_(model::WidestExpert(parts.shard.layers[layer])),
        router_(parts.weights.MatrixOf(model::Role::kRouter, layer)),
        router_bias_(parts.weights.VectorOf(model::Role::kRouterBias, layer)),
        router_table_(parts.weights.IndicesOf(model::Role::kRouterTable, layer)),
        experts_(StoreExpertTable(parts, layer)),
        picks_(backend_.Allocate<int64_t>(block_.router.routes() ? block_.experts : 0)) {}

  void Run(const Batch& batch, Matrix<const float> x, Matrix<float> partial) const override {
    const Workspace& space = batch.space;
    const int64_t assignments = x.rows * block_.router.experts_per_token();
    const kernels::Routing routing{space.routing.offsets.First(experts_.size + 1),
                                   space.routing.assignments.First(assignments),
                                   space.routing.scratch.First(assignments), picks_};
    Scratch scratch(backend_, batch);
    const Matrix<float> logits =
        block_.router.routes() ? scratch.Linear(x, router_) : scratch.Take(x.rows, 0);
    backend_.Route(block_.router, {logits, router_bias_, router_table_, batch.rows}, routing,
                   space.digest);

    const Matrix<float> channels = scratch.Take(assignments, widest_);
    backend_.ExpertsUp(x, routing, experts_, block_.limit, channels);
    batch.reducer.ExpertsDown(channels, routing, experts_, partial);
  }

  DeviceSpan<const int64_t> expert_token_counts() const override { return picks_; }

 private:
  kernels::Backend& backend_;
  model::ExpertsBlock block_;
  int64_t widest_;
  kernels::Weight router_;
  DeviceSpan<const float> router_bias_;
  DeviceSpan<const int32_t> router_table_;
  DeviceSpan<const kernels::Expert> experts_;
  DeviceSpan<int64_t> picks_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeExperts(const SublayerParts& parts, int64_t layer) {
  return std::make_unique<Experts>(parts, layer);
}

}  // namespace ringlet::worker
