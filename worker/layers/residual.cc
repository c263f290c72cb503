#include "worker/layers/residual.h"

#include <array>
#include <vector>

namespace ringlet::worker {
namespace {

class PlainResidual final : public Residual {
 public:
  PlainResidual(const LayerContext& context, LayerRange range)
      : backend_(context.backend),
        model_(context.model),
        readings_(ReadingsOf(context, range)),
        biases_(readings_.size()),
        state_(context.memory.Of(model::PartKind::kStack, range.first).Rows("residual")) {
    for (int64_t layer = range.first; layer < range.end; ++layer) {
      biases_[2 * (layer - range.first) + 1] =
          context.weights.VectorOf(model::Role::kOutputBias, layer);
    }
  }

  Matrix<const float> Advance(const Batch& batch, int64_t next, const kernels::Update& update,
                              kernels::TypedOutput input) const override {
    const Matrix<float> state = batch.OwnOf(state_);
    if (next == 0) backend_.Zero(state.Flat());
    backend_.SumAndNorm(state, update, biases_[next],
                        next == 0 ? model_.embedding_scale : model_.residual_scale,
                        readings_[next].norm, model_.norm_epsilon, input);
    return state;
  }

 private:
  kernels::Backend& backend_;
  const model::ModelDescription& model_;
  std::vector<Reading> readings_;
  std::vector<DeviceSpan<const float>> biases_;  // Added here, so that they count once.
  Matrix<float> state_;
};

class HyperResidual final : public Residual {
 public:
  HyperResidual(const LayerContext& context, LayerRange range, EngramMemory* memory)
      : backend_(context.backend),
        model_(context.model),
        connections_(*model_.hyper_connections),
        memory_(memory),
        readings_(ReadingsOf(context, range)) {
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kStack, range.first);
    residual_ = buffers.Rows("residual");
    coefficients_ = {buffers.Span("attention_coefficients"), buffers.Span("experts_coefficients")};
    // The head's are empty if the hyper-connections lag, or it reads the mean.
    for (const auto& [layer, use, norm] : readings_) {
      weights_.push_back({connections_.hc_mult,
                          context.weights.VectorOf(model::Role::kHcFunction, layer, use),
                          context.weights.VectorOf(model::Role::kHcBase, layer, use),
                          context.weights.VectorOf(model::Role::kHcScale, layer, use),
                          connections_.iterations, connections_.epsilon, model_.norm_epsilon});
    }
  }

  Matrix<const float> Advance(const Batch& batch, int64_t next, const kernels::Update& update,
                              kernels::TypedOutput input) const override {
    const Matrix<float> residual = batch.OwnOf(residual_);
    const bool remembers = memory_ != nullptr && memory_->Precedes(next);
    if (connections_.lagged && !remembers) {
      backend_.SumAndMix(residual, update, Coefficients(batch, next - 1), readings_[next].norm,
                         model_.norm_epsilon, input);
      return residual;
    }
    Complete(backend_, update);
    backend_.HcPost(residual, update.values, Coefficients(batch, next - 1));
    if (remembers) memory_->AddTo(next / 2, batch, residual);
    if (connections_.mean_head && readings_[next].use == model::kForHead) {
      backend_.HcMean(residual, model_.hidden, update.values, 0);
      backend_.HcPre(update.values, {}, readings_[next].norm, model_.norm_epsilon, input);
      return residual;
    }
    if (!connections_.lagged) Weigh(batch, next);
    backend_.HcPre(residual, ReadBy(batch, next), readings_[next].norm, model_.norm_epsilon, input);
    return residual;
  }

  // This takes Sinkhorn's iterations off the critical path.
  void WhileSumming(const Batch& batch, int64_t sublayer) const override {
    if (connections_.lagged) Weigh(batch, sublayer);
  }

  Matrix<const float> Unnormed(const Batch& batch, Matrix<float> spare) const override {
    backend_.HcPre(batch.OwnOf(residual_), ReadBy(batch, std::ssize(weights_) - 1), {}, 0, spare);
    return spare;
  }

 private:
  Matrix<float> Coefficients(const Batch& batch, int64_t sublayer) const {
    if (sublayer < 0) return {};
    return batch.OwnOf(
        Shaped(coefficients_[sublayer % 2], residual_.rows, weights_[sublayer].base.size));
  }
  Matrix<float> ReadBy(const Batch& batch, int64_t sublayer) const {
    return Coefficients(batch, connections_.lagged ? sublayer - 1 : sublayer);
  }
  void Weigh(const Batch& batch, int64_t sublayer) const {
    backend_.HcCoefficients(batch.OwnOf(residual_), weights_[sublayer],
                            Coefficients(batch, sublayer));
  }

  kernels::Backend& backend_;
  const model::ModelDescription& model_;
  model::HyperConnections connections_;
  EngramMemory* memory_;
  std::vector<Reading> readings_;
  std::vector<kernels::HcWeights> weights_;
  Matrix<float> residual_;
  std::array<DeviceSpan<float>, 2> coefficients_;  // Of consecutive sublayers.
};

}  // namespace

std::unique_ptr<Residual> MakeResidual(const LayerContext& context, LayerRange range,
                                       EngramMemory* memory) {
  const model::ModelDescription& model = context.model;
  if (model.HasPlainResidual(range.first)) return std::make_unique<PlainResidual>(context, range);
  if (model.hyper_connections) return std::make_unique<HyperResidual>(context, range, memory);
  return model.gated_streams ? MakeGatedResidual(context, range, memory)
                             : MakeDepthResidual(context, range);
}

std::vector<Reading> ReadingsOf(const LayerContext& context, LayerRange range) {
  std::vector<Reading> readings;
  const auto add = [&](int64_t layer, model::HcUse use, model::Role norm) {
    readings.push_back({layer, use, context.weights.VectorOf(norm, layer)});
  };
  for (int64_t layer = range.first; layer < range.end; ++layer) {
    add(layer, model::kForAttention, model::Role::kAttentionNorm);
    add(layer, model::kForExperts, model::Role::kExpertsNorm);
  }
  add(range.first, model::kForHead, model::Role::kFinalNorm);
  return readings;
}

}  // namespace ringlet::worker
