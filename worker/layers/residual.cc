#include "worker/layers/residual.h"

#include <array>
#include <vector>

namespace ringlet::worker {
namespace {

std::vector<DeviceSpan<const float>> InputNorms(const LayerContext& context, LayerRange range) {
  std::vector<DeviceSpan<const float>> norms;
  for (int64_t layer = range.first; layer < range.end; ++layer) {
    norms.push_back(context.weights.VectorOf(model::Role::kAttentionNorm, layer));
    norms.push_back(context.weights.VectorOf(model::Role::kExpertsNorm, layer));
  }
  norms.push_back(context.weights.VectorOf(model::Role::kFinalNorm, range.first));
  return norms;
}

class PlainResidual final : public Residual {
 public:
  PlainResidual(const LayerContext& context, LayerRange range)
      : backend_(context.backend),
        model_(context.model),
        norms_(InputNorms(context, range)),
        biases_(norms_.size()),
        state_(context.memory.Of(model::PartKind::kStack, range.first).Rows("residual")) {
    for (int64_t layer = range.first; layer < range.end; ++layer) {
      biases_[2 * (layer - range.first) + 1] =
          context.weights.VectorOf(model::Role::kOutputBias, layer);
    }
  }

  Matrix<const float> Advance(int64_t next, Matrix<const float> update,
                              Matrix<float> input) const override {
    const Matrix<float> state = state_.Top(update.rows);
    if (next == 0) backend_.Zero(state.Flat());
    backend_.AddAndNorm(state, update, biases_[next],
                        next == 0 ? model_.embedding_scale : model_.residual_scale, norms_[next],
                        model_.norm_epsilon, input);
    return state;
  }

 private:
  kernels::Backend& backend_;
  const model::ModelDescription& model_;
  std::vector<DeviceSpan<const float>> norms_;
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
        norms_(InputNorms(context, range)) {
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kStack, range.first);
    residual_ = buffers.Rows("residual");
    coefficients_ = {buffers.Span("attention_coefficients"), buffers.Span("experts_coefficients")};
    const auto add = [&](int64_t layer, model::HcUse use) {
      weights_.push_back({connections_.hc_mult,
                          context.weights.VectorOf(model::Role::kHcFunction, layer, use),
                          context.weights.VectorOf(model::Role::kHcBase, layer, use),
                          context.weights.VectorOf(model::Role::kHcScale, layer, use),
                          connections_.iterations, connections_.epsilon, model_.norm_epsilon});
    };
    for (int64_t layer = range.first; layer < range.end; ++layer) {
      add(layer, model::kForAttention);
      add(layer, model::kForExperts);
    }
    add(range.first, model::kForHead);  // Empty if the hyper-connections lag.
  }

  Matrix<const float> Advance(int64_t next, Matrix<const float> update,
                              Matrix<float> input) const override {
    const Matrix<float> residual = residual_.Top(update.rows);
    const auto coefficients = [&](int64_t sublayer) {
      return sublayer < 0
                 ? Matrix<float>{}
                 : Shaped(coefficients_[sublayer % 2], update.rows, weights_[sublayer].base.size);
    };
    backend_.HcPost(residual, update, coefficients(next - 1));
    if (memory_ != nullptr && next % 2 == 0) memory_->AddTo(next / 2, residual);
    if (weights_[next].base.size > 0)
      backend_.HcCoefficients(residual, weights_[next], coefficients(next));
    backend_.HcPre(residual, coefficients(connections_.lagged ? next - 1 : next), norms_[next],
                   model_.norm_epsilon, input);
    return residual;
  }

 private:
  kernels::Backend& backend_;
  const model::ModelDescription& model_;
  model::HyperConnections connections_;
  EngramMemory* memory_;
  std::vector<DeviceSpan<const float>> norms_;
  std::vector<kernels::HcWeights> weights_;
  Matrix<float> residual_;
  std::array<DeviceSpan<float>, 2> coefficients_;  // Of consecutive sublayers.
};

}  // namespace

std::unique_ptr<Residual> MakeResidual(const LayerContext& context, LayerRange range,
                                       EngramMemory* memory) {
  if (context.model.hyper_connections)
    return std::make_unique<HyperResidual>(context, range, memory);
  return std::make_unique<PlainResidual>(context, range);
}

}  // namespace ringlet::worker
