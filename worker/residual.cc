#include "worker/residual.h"

#include <array>
#include <vector>

namespace ringlet {
namespace {

std::vector<DeviceSpan<const float>> InputNorms(const SublayerParts& parts, LayerRange range) {
  std::vector<DeviceSpan<const float>> norms;
  for (int64_t layer = range.first; layer < range.end; ++layer) {
    norms.push_back(parts.weights.VectorOf(Role::kAttentionNorm, layer));
    norms.push_back(parts.weights.VectorOf(Role::kExpertsNorm, layer));
  }
  norms.push_back(parts.weights.VectorOf(Role::kFinalNorm, range.first));
  return norms;
}

class PlainResidual final : public Residual {
 public:
  PlainResidual(const SublayerParts& parts, LayerRange range)
      : backend_(parts.backend),
        model_(parts.model),
        norms_(InputNorms(parts, range)),
        biases_(norms_.size()),
        state_(backend_.Allocate<float>(range.rows * model_.hidden)) {
    for (int64_t layer = range.first; layer < range.end; ++layer) {
      biases_[2 * (layer - range.first) + 1] = parts.weights.VectorOf(Role::kOutputBias, layer);
    }
  }

  Matrix<const float> Advance(const Batch&, int64_t next, Matrix<const float> update,
                              Matrix<float> input) const override {
    const Matrix<float> state = Shaped(state_, update.rows, update.cols);
    if (next == 0) backend_.Zero(state.Flat());
    backend_.AddAndNorm(state, update, biases_[next],
                        next == 0 ? model_.embedding_scale : model_.residual_scale, norms_[next],
                        model_.norm_epsilon, input);
    return state;
  }

 private:
  Backend& backend_;
  const ModelDescription& model_;
  std::vector<DeviceSpan<const float>> norms_;
  std::vector<DeviceSpan<const float>> biases_;  // Added here, so that they count once.
  DeviceSpan<float> state_;
};

class HyperResidual final : public Residual {
 public:
  HyperResidual(const SublayerParts& parts, LayerRange range, EngramMemory* memory)
      : backend_(parts.backend),
        model_(parts.model),
        connections_(*model_.hyper_connections),
        memory_(memory),
        norms_(InputNorms(parts, range)) {
    streams_ = backend_.Allocate<float>(range.rows * connections_.streams * model_.hidden);
    for (DeviceSpan<float>& storage : coefficients_) {
      storage = backend_.Allocate<float>(range.rows * connections_.coefficients());
    }
    const auto add = [&](int64_t layer, StreamUse use) {
      weights_.push_back({connections_.streams,
                          parts.weights.VectorOf(Role::kStreamFunction, layer, use),
                          parts.weights.VectorOf(Role::kStreamBase, layer, use),
                          parts.weights.VectorOf(Role::kStreamScale, layer, use),
                          connections_.iterations, connections_.epsilon, model_.norm_epsilon});
    };
    for (int64_t layer = range.first; layer < range.end; ++layer) {
      add(layer, kForAttention);
      add(layer, kForExperts);
    }
    add(range.first, kForHead);  // Empty if the connections lag.
  }

  Matrix<const float> Advance(const Batch& batch, int64_t next, Matrix<const float> update,
                              Matrix<float> input) const override {
    const Matrix<float> streams = Shaped(streams_, update.rows, connections_.streams * update.cols);
    const auto coefficients = [&](int64_t sublayer) {
      return sublayer < 0
                 ? Matrix<float>{}
                 : Shaped(coefficients_[sublayer % 2], update.rows, weights_[sublayer].base.size);
    };
    backend_.MixStreams(streams, update, coefficients(next - 1));
    if (memory_ != nullptr && next % 2 == 0) memory_->AddTo(batch, next / 2, streams);
    if (weights_[next].base.size > 0)
      backend_.WeighStreams(streams, weights_[next], coefficients(next));
    backend_.CollapseStreams(streams, coefficients(connections_.lagged ? next - 1 : next),
                             norms_[next], model_.norm_epsilon, input);
    return streams;
  }

 private:
  Backend& backend_;
  const ModelDescription& model_;
  HyperConnections connections_;
  EngramMemory* memory_;
  std::vector<DeviceSpan<const float>> norms_;
  std::vector<StreamWeights> weights_;
  DeviceSpan<float> streams_;
  std::array<DeviceSpan<float>, 2> coefficients_;  // Of consecutive sublayers.
};

}  // namespace

std::unique_ptr<Residual> MakeResidual(const SublayerParts& parts, LayerRange range,
                                       EngramMemory* memory) {
  if (parts.model.hyper_connections) return std::make_unique<HyperResidual>(parts, range, memory);
  return std::make_unique<PlainResidual>(parts, range);
}

}  // namespace ringlet
