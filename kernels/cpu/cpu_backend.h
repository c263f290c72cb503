#pragma once

#include "kernels/cpu/simd.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/host/host_backend.h"

namespace ringlet::kernels {

// The tuned CPU kernels. Threads divide outputs, never a sum, so results do not depend on their
// number.
class CpuBackend final : public HostBackend {
 public:
  explicit CpuBackend(int threads, Activations activations = Activations::kF32,
                      const Simd& simd = ChosenSimd())
      : simd_(simd), pool_(threads) {
    if (activations == Activations::kF32) simd_.mxfp4 = simd_.fp8 = nullptr;
  }

  std::string arithmetic() const override {
    return fmt::format("cpu-{} with {}", simd_.name, MathLibraryMark());
  }

  // weights.cc
  Weight AllocateWeight(const quant::WeightFormat& format, int64_t rows, int64_t cols) override;
  void WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                  const quant::PackedMatrix& piece) override;
  void Embed(const Weight& table, Extent<Vocabulary> tokens, DeviceSpan<const TokenRow> rows,
             Matrix<float> y) override;

  // row_operations.cc
  void AddAndNorm(Matrix<float> residual, Matrix<const float> update, DeviceSpan<const float> bias,
                  float scale, DeviceSpan<const float> weight, float epsilon,
                  Matrix<float> y) override;
  void NormAndRope(Matrix<float> x, int64_t head_dim, DeviceSpan<const float> norm, float epsilon,
                   Matrix<const float> cos_sin) override;

  // projections.cc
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

  // attention.cc
  KvCache AllocateCache(DType dtype, int64_t pages, int64_t heads, int64_t head_dim) override;
  void WriteKvCache(Matrix<const float> keys, Matrix<const float> values,
                    DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                    const KvCache& cache) override;
  void PagedAttention(Matrix<const float> queries, const HeadLayout& heads, float scale,
                      DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                      const KvCache& cache, Matrix<float> y) override;

  // row_attention.cc
  void IndexerTopK(const Indexer& indexer, DeviceSpan<const TokenRow> rows,
                   Matrix<const int32_t> pages, Matrix<ScoredIndex> selection) override;
  void MlaAttention(Matrix<const float> queries, const MlaKv& attended,
                    DeviceSpan<const float> sinks, float scale, DeviceSpan<const TokenRow> rows,
                    Matrix<const int32_t> pages, Matrix<float> y) override;

 private:
  void ForEach(int64_t count, FunctionRef<void(int64_t)> body) override { pool_.For(count, body); }
  void Dots(Matrix<const float> a, Matrix<const float> b, Matrix<float> y) override {
    simd_.dots({a.data, a.rows, a.cols}, {b.data, b.rows, b.cols}, a.cols, y.data, y.cols);
  }
  void Combine(float a, const float* x, float b, const float* z, int64_t count, float* y) override {
    simd_.combine(a, x, b, z, count, y);
  }
  void Normalise(const float* x, const float* weight, float epsilon, int64_t count,
                 float* y) override {
    simd_.rms_norm(x, weight, epsilon, count, y);
  }
  void Widen(const quant::RowFormat& format, const std::byte* row, float* y) override {
    simd_.unpack(format, row, y);
  }
  void AddFloats(std::span<const Addend> addends, int64_t count, void* publish, bool publish_bf16,
                 float* keep) override;
  std::pair<float, float> MaxAndSumExp(const float* values, int64_t count) override;

  // Calls body(row) for each row, a few rows to a task.
  template <class Body>
  void ForRows(int64_t rows, const Body& body) {
    constexpr int64_t kRowsPerTask = 16;
    pool_.For(DivideUp(rows, kRowsPerTask), [&](int64_t task) {
      const int64_t end = std::min(rows, (task + 1) * kRowsPerTask);
      for (int64_t row = task * kRowsPerTask; row < end; ++row) body(row);
    });
  }

  Simd simd_;
  ThreadPool pool_;
};

}  // namespace ringlet::kernels
