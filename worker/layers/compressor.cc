#include "worker/layers/compressor.h"

namespace ringlet::worker {

Compressor::Compressor(const model::SparseAttention& kind, const LayerContext& context,
                       int64_t layer, const Roles& roles, const model::CompressorBuffers& names)
    : backend_(context.backend), epsilon_(context.model.norm_epsilon) {
  const ShardWeights& weights = context.weights;
  const PartBuffers& buffers = context.memory.Of(model::PartKind::kAttention, layer);
  output_ = buffers.Rows(names.output);
  gate_ = {weights.MatrixOf(roles.gate, layer), buffers.Rows(names.gates)};
  value_ = {weights.MatrixOf(roles.value, layer), pools() ? buffers.Rows(names.values) : output_};
  norm_ = weights.VectorOf(roles.norm, layer);

  const auto window = [&](std::string_view kept, std::string_view fresh) {
    return kernels::SlidingWindow{{gate_.output.cols},
                                  WindowRows(kind.pooled_tokens()),
                                  buffers.Bytes(kept),
                                  buffers.Bytes(fresh)};
  };
  state_ = {window(names.kept_values, names.values), window(names.kept_gates, names.gates),
            weights.VectorOf(roles.bias, layer), kind.ratio, kind.overlap};
}

Matrix<float> Compressor::Run(const Batch& batch, Matrix<const float> x) const {
  const Matrix<float> output = output_.Top(x.rows);
  value_.Run(backend_, x);
  if (pools()) {
    gate_.Run(backend_, x);
    backend_.CompressKv(state_, batch.rows, output);
    backend_.WriteWindow(state_.values, batch.rows);
    backend_.WriteWindow(state_.gates, batch.rows);
  }
  backend_.PrepareRows(output, {output.cols, output.cols, norm_, epsilon_}, batch.rows);
  return output;
}

}  // namespace ringlet::worker
