#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/host/host_backend.h"

namespace ringlet::kernels {

// The slow, obvious twin of every tuned kernel: plain loops, and sums in double precision.
class ReferenceBackend final : public HostBackend {
 public:
  std::string arithmetic() const override { return "reference"; }

  // projections.cc
  Weight AllocateWeight(const quant::WeightFormat& format, int64_t rows, int64_t cols) override;
  void WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                  const quant::PackedMatrix& piece) override;
  void Embed(const Weight& table, Extent<Vocabulary> tokens, DeviceSpan<const TokenRow> rows,
             Matrix<float> y) override;
  void Linear(Matrix<const float> x, const Weight& weight, DeviceSpan<const float> bias,
              float scale, Matrix<float> y) override;
  void GroupedLinear(Matrix<const float> x, const LinearGroups& table, Matrix<float> y) override;
  void ExpertsUp(Matrix<const float> x, const Routing& routing, DeviceSpan<const Expert> experts,
                 float limit, Matrix<float> hidden) override;
  void ExpertsDown(Matrix<const float> hidden, const Routing& routing,
                   DeviceSpan<const Expert> experts, Matrix<float> y) override;
  void LinearCells(Matrix<const float> x, const Weight& weight, int64_t cell,
                   Matrix<int64_t> sums) override;
  void ExpertsDownCells(Matrix<const float> hidden, const Routing& routing,
                        DeviceSpan<const Expert> experts, Matrix<int64_t> sums) override;

  // row_operations.cc
  void AddAndNorm(Matrix<float> residual, Matrix<const float> update, DeviceSpan<const float> bias,
                  float scale, DeviceSpan<const float> weight, float epsilon,
                  Matrix<float> y) override;
  void NormAndRope(Matrix<float> x, int64_t head_dim, DeviceSpan<const float> norm, float epsilon,
                   Matrix<const float> cos_sin) override;

  // attention.cc
  KvCache AllocateCache(DType dtype, int64_t pages, int64_t heads, int64_t head_dim) override;
  void WriteKvCache(Matrix<const float> keys, Matrix<const float> values,
                    DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                    const KvCache& cache) override;
  void PagedAttention(Matrix<const float> queries, const HeadLayout& heads, float scale,
                      DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                      const KvCache& cache, Matrix<float> y) override;
  void IndexerTopK(const Indexer& indexer, DeviceSpan<const TokenRow> rows,
                   Matrix<const int32_t> pages, Matrix<ScoredIndex> selection) override;
  void MlaAttention(Matrix<const float> queries, const MlaKv& attended,
                    DeviceSpan<const float> sinks, float scale, DeviceSpan<const TokenRow> rows,
                    Matrix<const int32_t> pages, Matrix<float> y) override;

  // A weight is the pieces that it was written in, as they were packed.
  struct Piece {
    int64_t first_row;
    int64_t first_col;
    quant::PackedMatrix matrix;
  };

 private:
  // row_operations.cc
  void ForEach(int64_t count, FunctionRef<void(int64_t)> body) override;
  void Dots(Matrix<const float> a, Matrix<const float> b, Matrix<float> y) override;
  void Combine(float a, const float* x, float b, const float* z, int64_t count, float* y) override;
  void Normalise(const float* x, const float* weight, float epsilon, int64_t count,
                 float* y) override;
  void Widen(const quant::RowFormat& format, const std::byte* row, float* y) override;
  void AddFloats(std::span<const Addend> addends, int64_t count, void* publish, bool publish_bf16,
                 float* keep) override;
  std::pair<float, float> MaxAndSumExp(const float* values, int64_t count) override;

  std::mutex writing_;
  std::deque<std::vector<Piece>> weights_;
};

inline std::unique_ptr<Backend> MakeReferenceBackend() {
  return std::make_unique<ReferenceBackend>();
}

}  // namespace ringlet::kernels
