#include "worker/layers/expert_group.h"

namespace ringlet::worker {
namespace {

// Tensor-parallel MoE: a row's owner routes it, and every rank runs its own channels of the top-k
// experts.
class Experts final : public Sublayer {
 public:
  Experts(const model::ExpertsBlock& block, const LayerContext& context, int64_t layer)
      : experts_(context, layer, model::kJointExperts, block.router, 0) {}

  void Project(const Batch& batch, kernels::TypedInput x) const override {
    experts_.Route(batch, x);
  }

  void Share(const Batch& batch, kernels::TypedOutput x) const override {
    experts_.Share(batch);
    Sublayer::Share(batch, x);
  }

  void Compute(const Batch& batch, kernels::TypedInput x) const override { experts_.Up(batch, x); }

  void Output(const Batch& batch, Matrix<float> partial) const override {
    experts_.Down(batch, *batch.reducer, partial);
  }

 private:
  ExpertGroup experts_;
};

// The routed experts' sum is normed, so it crosses the links by itself, ahead of the shared
// expert's. A row's owner then projects it back.
class LatentExperts final : public Sublayer {
 public:
  LatentExperts(const model::ExpertsBlock& block, const LayerContext& context, int64_t layer)
      : backend_(context.backend),
        routed_(context, layer, model::kJointExperts, block.joint_router(), 0),
        shared_(context, layer, model::kSharedExpert, {}, block.experts),
        norm_(context.weights.VectorOf(model::Role::kLatentNorm, layer)),
        epsilon_(context.model.norm_epsilon) {
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kExperts, layer);
    down_ = {context.weights.MatrixOf(model::Role::kLatentDown, layer),
             buffers.Rows("latent_input")};
    up_ = {context.weights.MatrixOf(model::Role::kLatentUp, layer), buffers.Rows("whole_update")};
    partial_ = buffers.Rows("latent_partial");
    normed_ = buffers.Rows("latent_sum");
    reducer_ = context.engine.exact
                   ? MakeExactReducer(backend_, buffers.Rows<int64_t>("latent_exact_sums"))
                   : MakeFloatReducer(backend_);
  }

  void Project(const Batch& batch, kernels::TypedInput x) const override {
    routed_.Route(batch, x);
    backend_.Linears(std::array{down_.OwnJob(batch, x)});
  }

  void Share(const Batch& batch, kernels::TypedOutput x) const override {
    routed_.Share(batch);
    batch.ShareInputs(batch.Of(down_.output));
    Sublayer::Share(batch, x);
  }

  void Compute(const Batch& batch, kernels::TypedInput x) const override {
    const Matrix<float> partial = partial_.Top(x.rows);
    routed_.Up(batch, batch.Of(down_.output));
    routed_.Down(batch, *reducer_, partial);
    reducer_->Sum(batch, partial);
    const kernels::Update sum = reducer_->Collect(batch, partial);
    Complete(backend_, sum);
    backend_.NormStreams(sum.values, norm_.size, norm_, epsilon_, batch.OwnOf(normed_), 0);

    Batch all_own = batch;  // Any rank can route to the one expert.
    all_own.share = 0;
    shared_.Route(all_own, x);
    shared_.Up(all_own, x);
  }

  void Output(const Batch& batch, Matrix<float> partial) const override {
    shared_.Down(batch, *batch.reducer, partial);
  }

  kernels::Update Conclude(const Batch& batch, const kernels::Update& sum) const override {
    Complete(backend_, sum);
    backend_.Linear(batch.OwnOf(normed_), up_.weight, sum.values.Flat(), 1,
                    batch.OwnOf(up_.output));
    return {batch.OwnOf(up_.output)};
  }

 private:
  kernels::Backend& backend_;
  ExpertGroup routed_;
  ExpertGroup shared_;
  DeviceSpan<const float> norm_;
  float epsilon_;
  Linear down_;
  Linear up_;
  Matrix<float> partial_;
  Matrix<float> normed_;
  std::unique_ptr<Reducer> reducer_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeSublayer(const model::ExpertsBlock& kind, const LayerContext& context,
                                       int64_t layer) {
  if (kind.latent > 0) return std::make_unique<LatentExperts>(kind, context, layer);
  return std::make_unique<Experts>(kind, context, layer);
}

}  // namespace ringlet::worker
