#include <vector>

#include "worker/sublayer.h"

namespace ringlet {
namespace {

DeviceSpan<const Expert> StoreExpertTable(const SublayerParts& parts, int64_t layer) {
  std::vector<Expert> table(parts.model.layers[layer].experts.experts_in_all());
  for (int64_t e = 0; e < std::ssize(table); ++e) {
    table[e] = {parts.weights.MatrixOf(Role::kGate, layer, e),
                parts.weights.MatrixOf(Role::kUp, layer, e),
                parts.weights.MatrixOf(Role::kDown, layer, e)};
  }
  return parts.backend.Store<Expert>(table);
}

// Every rank runs the whole router, and its own channels of the experts that it picks.
class Experts final : public Sublayer {
 public:
  Experts(const SublayerParts& parts, int64_t layer)
      : backend_(parts.backend),
        block_(parts.model.layers[layer].experts),
        widest_(WidestExpert(parts.shard.layers[layer])),
        router_(parts.weights.MatrixOf(Role::kRouter, layer)),
        router_bias_(parts.weights.VectorOf(Role::kRouterBias, layer)),
        router_table_(parts.weights.IndicesOf(Role::kRouterTable, layer)),
        experts_(StoreExpertTable(parts, layer)),
        picks_(backend_.Allocate<int64_t>(block_.router.routes() ? block_.experts : 0)) {}

  void Run(const Batch& batch, Matrix<const float> x, Matrix<float> partial) const override {
    const Workspace& space = batch.space;
    const int64_t picks = x.rows * block_.router.picks_in_all();
    const Routing routing{space.routing.offsets.First(experts_.size + 1),
                          space.routing.picks.First(picks), space.routing.scratch.First(picks),
                          picks_};
    Scratch scratch(backend_, batch);
    const Matrix<float> logits =
        block_.router.routes() ? scratch.Project(x, router_) : scratch.Take(x.rows, 0);
    backend_.Route(block_.router, {logits, router_bias_, router_table_, batch.rows}, routing,
                   space.digest);

    const Matrix<float> channels = scratch.Take(picks, widest_);
    backend_.ExpertsUp(x, routing, experts_, block_.limit, channels);
    batch.epilogue.ExpertsDown(channels, routing, experts_, partial);
  }

  DeviceSpan<const int64_t> expert_picks() const override { return picks_; }

 private:
  Backend& backend_;
  ExpertsBlock block_;
  int64_t widest_;
  Weight router_;
  DeviceSpan<const float> router_bias_;
  DeviceSpan<const int32_t> router_table_;
  DeviceSpan<const Expert> experts_;
  DeviceSpan<int64_t> picks_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeExperts(const SublayerParts& parts, int64_t layer) {
  return std::make_unique<Experts>(parts, layer);
}

}  // namespace ringlet
