#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/host/host_backend.h"

namespace ringlet::kernels {

// The slow, obvious twin of every tuned kernel: plain loops, and sums in double precision.
class ReferenceBackend : public HostBackend {
 public:
  ReferenceBackend();

  std::string arithmetic() const override { return "reference"; }

  Weight AllocateWeightFor(WeightKernel kernel, const quant::WeightFormat& format, int64_t rows,
                           int64_t cols) override;
  void WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                  const quant::PackedMatrix& piece) override;

  // A weight is the pieces that it was written in, as they were packed.
  struct Piece {
    int64_t first_row;
    int64_t first_col;
    quant::PackedMatrix matrix;
  };

  void ForEach(int64_t count, FunctionRef<void(int64_t)> body) override;
  void Dots(Matrix<const float> a, Matrix<const float> b, Matrix<float> y) override;
  void Combine(float a, const float* x, float b, const float* z, int64_t count, float* y) override;
  void Normalise(const float* x, const float* weight, float epsilon, int64_t count,
                 float* y) override;
  void Sigmoids(const float* x, int64_t count, float* y) override;
  void Widen(const quant::RowFormat& format, const std::byte* row, float* y) override;
  void AddFloats(std::span<const Addend> addends, int64_t count, void* publish, bool publish_bf16,
                 float* keep) override;
  std::pair<float, float> MaxAndSumExp(const float* values, int64_t count) override;

 private:
  std::mutex writing_;
  std::deque<std::vector<Piece>> weights_;
};

// Each binds the kernels in the file of its name.
void BindAttention(ReferenceBackend& host);
void BindDeltaRule(ReferenceBackend& host);
void BindGemm(ReferenceBackend& host);
void BindRowOperations(ReferenceBackend& host);

inline ReferenceBackend::ReferenceBackend() {
  BindAttention(*this);
  BindDeltaRule(*this);
  BindGemm(*this);
  BindRowOperations(*this);
}

inline std::unique_ptr<Backend> MakeReferenceBackend() {
  return std::make_unique<ReferenceBackend>();
}

}  // namespace ringlet::kernels
