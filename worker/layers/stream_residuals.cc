// Qwen's gated streams, and Kimi's attention residuals.
#include "worker/layers/linear.h"
#include "worker/layers/residual.h"

namespace ringlet::worker {
namespace {

class GatedResidual final : public Residual {
 public:
  GatedResidual(const LayerContext& context, LayerRange range, EngramMemory* memory)
      : backend_(context.backend), model_(context.model), memory_(memory) {
    using model::Role;
    const ShardWeights& weights = context.weights;
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kStack, range.first);
    residual_ = buffers.Rows("residual");
    normed_ = buffers.Rows("normed_streams");
    activated_ = buffers.Rows("activated_streams");
    adding_gates_ = buffers.Rows("adding_gates");
    for (const auto& [layer, use, norm] : ReadingsOf(context, range)) {
      readings_.push_back(
          {norm,
           {weights.MatrixOf(Role::kStreamsDown, layer, use), buffers.Rows("low_rank_streams")},
           {weights.MatrixOf(Role::kStreamsUp, layer, use), buffers.Rows("reading_gates")},
           {weights.MatrixOf(Role::kStreamsInject, layer, use),
            use == model::kForHead ? Matrix<float>{} : adding_gates_}});
    }
  }

  Matrix<const float> Advance(const Batch& batch, int64_t next, const kernels::Update& update,
                              kernels::TypedOutput input) const override {
    const Matrix<float> residual = batch.OwnOf(residual_);
    Complete(backend_, update);
    next == 0 ? backend_.HcPost(residual, update.values, {})
              : backend_.AddToStreams(residual, update.values, batch.OwnOf(adding_gates_));
    if (memory_ != nullptr && memory_->Precedes(next)) memory_->AddTo(next / 2, batch, residual);

    const auto& [norm, down, up, inject] = readings_[next];
    const Matrix<float> normed = batch.OwnOf(normed_);
    const Matrix<float> low = batch.OwnOf(down.output);
    const float share = 1 / static_cast<float>(model_.streams());
    backend_.NormStreams(residual, model_.hidden, norm, model_.norm_epsilon, normed, 0);
    backend_.Linears(
        std::array{down.OwnJob(batch, normed, share), inject.OwnJob(batch, normed, share)});
    backend_.GateRows(low, {low}, batch.OwnOf(activated_));
    backend_.Linears(std::array{up.OwnJob(batch, batch.OwnOf(activated_))});
    backend_.MixStreams(normed, batch.OwnOf(up.output), input);
    return residual;
  }

 private:
  struct Gates {
    DeviceSpan<const float> norm;
    Linear down, up, inject;
  };

  kernels::Backend& backend_;
  const model::ModelDescription& model_;
  EngramMemory* memory_;
  std::vector<Gates> readings_;
  Matrix<float> residual_;
  Matrix<float> normed_;
  Matrix<float> activated_;
  Matrix<float> adding_gates_;  // For the output of the sublayer that has just read.
};

// The embedding is entry 0, and each block of layers adds to the next.
class DepthResidual final : public Residual {
 public:
  DepthResidual(const LayerContext& context, LayerRange range)
      : backend_(context.backend),
        residual_(context.memory.Of(model::PartKind::kStack, range.first).Rows("residual")) {
    const int64_t sublayers = 2 * context.model.depth_blocks->layers;  // In a block.
    for (const auto& [layer, use, norm] : ReadingsOf(context, range)) {
      const int64_t last = std::ssize(mixes_) - 1;  // The sublayer whose output it takes in.
      mixes_.push_back({last < 0 ? 0 : last / sublayers + 1, last < 0 || last % sublayers == 0,
                        context.weights.VectorOf(model::Role::kDepthNorm, layer, use),
                        context.weights.VectorOf(model::Role::kDepthProjection, layer, use), norm,
                        context.model.norm_epsilon});
    }
  }

  Matrix<const float> Advance(const Batch& batch, int64_t next, const kernels::Update& update,
                              kernels::TypedOutput input) const override {
    Complete(backend_, update);
    backend_.MixDepths(batch.OwnOf(residual_), update.values, mixes_[next], input);
    return batch.OwnOf(residual_);
  }

 private:
  kernels::Backend& backend_;
  Matrix<float> residual_;
  std::vector<kernels::DepthMix> mixes_;
};

}  // namespace

std::unique_ptr<Residual> MakeGatedResidual(const LayerContext& context, LayerRange range,
                                            EngramMemory* memory) {
  return std::make_unique<GatedResidual>(context, range, memory);
}

std::unique_ptr<Residual> MakeDepthResidual(const LayerContext& context, LayerRange range) {
  return std::make_unique<DepthResidual>(context, range);
}

}  // namespace ringlet::worker
