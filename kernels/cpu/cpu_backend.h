#pragma once

#include "kernels/cpu/simd.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/host/host_backend.h"

namespace ringlet::kernels {

// The tuned CPU kernels. Threads divide outputs, never a sum, so results do not depend on their
// number.
class CpuBackend : public HostBackend {
 public:
  explicit CpuBackend(int threads, Activations activations = Activations::kF32,
                      const Simd& simd = ChosenSimd());

  std::string arithmetic() const override {
    return fmt::format("cpu-{} with {}", simd_.name, MathLibraryMark());
  }

  void KeepInvariant() override { simd_.fp8 = simd_.exact_fp8; }

  void WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                  const quant::PackedMatrix& piece) override;

  const Simd& simd() const { return simd_; }
  ThreadPool& pool() { return pool_; }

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
  void Sigmoids(const float* x, int64_t count, float* y) override { simd_.sigmoid(1, x, count, y); }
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

 private:
  Simd simd_;
  ThreadPool pool_;
};

// Each binds the kernels in the file of its name.
void BindAttention(CpuBackend& cpu);
void BindDeltaRule(CpuBackend& cpu);
void BindGemm(CpuBackend& cpu);
void BindMla(CpuBackend& cpu);
void BindRowOperations(CpuBackend& cpu);
void BindWeights(CpuBackend& cpu);

}  // namespace ringlet::kernels
