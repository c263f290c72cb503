#include "worker/layers/compressor.h"

#include "worker/layers/row_caches.h"

namespace ringlet::worker {

Compressor::Compressor(const SublayerParts& parts, int64_t layer, const Roles& roles, bool pools)
    : backend_(parts.backend),
      epsilon_(parts.model.norm_epsilon),
      pools_(pools),
      value_(parts.weights.MatrixOf(roles.value, layer)),
      gate_(parts.weights.MatrixOf(roles.gate, layer)),
      norm_(parts.weights.VectorOf(roles.norm, layer)) {
  if (!pools) return;
  const auto& kind = std::get<model::SparseAttention>(parts.model.layers[layer].attention.kind);
  compressor_ = {AllocateRings(parts, {value_.rows}, kind.pooled_tokens()),
                 AllocateRings(parts, {gate_.rows}, kind.pooled_tokens()),
                 parts.weights.VectorOf(roles.bias, layer), kind.ratio, kind.overlap};
}

Matrix<float> Compressor::Run(const Batch& batch, Matrix<const float> x, Scratch& scratch) const {
  Matrix<float> compressed = scratch.Linear(x, value_);
  if (pools_) {
    kernels::CompressorState compressor = compressor_;
    compressor.values = WithFresh(compressor.values, compressed);
    compressor.gates = WithFresh(compressor.gates, scratch.Linear(x, gate_));
    compressed = scratch.Take(x.rows, norm_.size);
    backend_.CompressKv(compressor, batch.rows, compressed);
    backend_.WriteWindow(compressor.values, batch.rows);
    backend_.WriteWindow(compressor.gates, batch.rows);
  }
  backend_.PrepareRows(compressed, {compressed.cols, compressed.cols, norm_, epsilon_}, batch.rows);
  return compressed;
}

void Compressor::CopySlot(int64_t from, int64_t to) const {
  if (!pools_) return;
  CopyRing(backend_, compressor_.values, from, to);
  CopyRing(backend_, compressor_.gates, from, to);
}

}  // namespace ringlet::worker
