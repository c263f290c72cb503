#pragma once

#include "core/function_ref.h"
#include "kernels/host/addend.h"
#include "kernels/host/host_memory.h"
#include "kernels/ops/backend.h"

namespace ringlet::kernels {

// What the reference and CPU back ends have in common: host memory, the operations that are
// bookkeeping rather than arithmetic, and those that a few primitives make up. Each has ended when
// it returns.
class HostBackend : public Backend {
 public:
  bool batch_invariant() const final { return true; }
  void KeepInvariant() final {}
  DeviceQueue* queue() final { return nullptr; }

  std::byte* AllocateBytes(int64_t bytes) final { return memory_.Allocate(bytes); }
  std::span<std::byte> AllocateHostBytes(int64_t bytes) final {
    return {memory_.Allocate(bytes), static_cast<size_t>(bytes)};
  }
  void AttachArena(std::shared_ptr<const Mapping> arena) final { arena_bytes_ += arena->size(); }
  int64_t allocated_bytes() const final;
  void UploadBytes(void* device, const void* host, int64_t bytes) final;
  void DownloadBytes(void* host, const void* device, int64_t bytes) final;
  void ZeroBytes(void* device, int64_t bytes) final;
  void CopyBytes(void* to, const void* from, int64_t bytes) final;
  void Synchronize() final {}
  void Settle() noexcept final {}
  void AwaitHost(const std::function<void()>& task) final { task(); }
  void RunGraph(uint64_t, FunctionRef<void()> enqueue) final { enqueue(); }

  void ResolveRows(DeviceSpan<TokenRow> rows, const Sequences& sequences) final;
  void RopeCosSin(DeviceSpan<const TokenRow> rows, DeviceSpan<const float> frequencies, float scale,
                  Matrix<float> cos_sin) final;
  void SumSquares(Matrix<const float> x, int64_t head_dim, int64_t first_head,
                  Matrix<float> squares, int64_t first_column) final;
  void NormAcrossHeads(Matrix<float> x, int64_t head_dim, Matrix<const float> squares,
                       int64_t first_column, int64_t heads, DeviceSpan<const float> weight,
                       float epsilon) final;
  void Route(const Router& router, const RouterInputs& inputs, const Routing& routing,
             DeviceSpan<uint64_t> digest) final;

  void PrepareRows(Matrix<float> x, const RowRecipe& recipe, DeviceSpan<const TokenRow> rows) final;
  void QuantizeRows(Matrix<const float> x, const quant::RowFormat& format, std::byte* packed) final;
  void DequantizeRows(const std::byte* packed, const quant::RowFormat& format,
                      Matrix<float> y) final;
  void WriteWindow(const SlidingWindow& recent, DeviceSpan<const TokenRow> rows) final;
  void CompressKv(const CompressorState& compressor, DeviceSpan<const TokenRow> rows,
                  Matrix<float> y) final;
  void WriteCompressedKv(Matrix<const float> x, DeviceSpan<const TokenRow> rows,
                         Matrix<const int32_t> pages, const CompressedKv& compressed) final;

  void HcCoefficients(Matrix<const float> residual, const HcWeights& weights,
                      Matrix<float> coefficients) final;
  void HcPost(Matrix<float> residual, Matrix<const float> update,
              Matrix<const float> coefficients) final;
  void HcPre(Matrix<const float> residual, Matrix<const float> coefficients,
             DeviceSpan<const float> norm, float epsilon, Matrix<float> y) final;
  void HcMean(Matrix<const float> residual, int64_t hidden, Matrix<float> y,
              int64_t first_column) final;
  void EngramGate(Matrix<float> residual, Matrix<float> memory,
                  DeviceSpan<const float> query_weight, DeviceSpan<const float> key_weight,
                  float epsilon) final;

  void WidenSums(Matrix<const int64_t> sums, Matrix<float> y) final;

  void GatherRows(Matrix<const float> x, DeviceSpan<const LogitRequest> requests,
                  Matrix<float> y) final;
  void ProposeTokens(const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs, Rank rank,
                     Matrix<Candidate> candidates) final;
  void BeginCutoffs(Matrix<const Candidate> candidates, DeviceSpan<Cutoff> cutoffs) final;
  void CountBins(const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs, Cutoff::Filter filter,
                 int round, Matrix<int64_t> bins) final;
  void NarrowCutoffs(Matrix<const int64_t> bins, DeviceSpan<const LogitRequest> requests,
                     Cutoff::Filter filter, int round, DeviceSpan<Cutoff> cutoffs) final;
  void ChooseTokens(const LogitShard& shard, Matrix<const Candidate> candidates,
                    const Sequences& sequences, DeviceSpan<ScoredToken> chosen,
                    DeviceSpan<uint64_t> digest) final;
  void TopLogprobs(const LogitShard& shard, Matrix<const Candidate> candidates,
                   Matrix<ScoredToken> top_tokens) final;

  void RunExchange(const transport::Exchange& exchange, transport::Arena arena,
                   transport::Movement& movement, void* values) final;

 protected:
  // Routers and rotations call the system's mathematical functions, whose last bits may change from
  // one release to the next. This tells such releases apart.
  static std::string MathLibraryMark();

  // Calls body(0) to body(count - 1), in any order and on any threads.
  virtual void ForEach(int64_t count, FunctionRef<void(int64_t)> body) = 0;

  // y.Row(i)[j] = a[i] . b[j]. Only the distance between the rows of y matters.
  virtual void Dots(Matrix<const float> a, Matrix<const float> b, Matrix<float> y) = 0;
  // y = a * x + b * z. y may be x or z.
  virtual void Combine(float a, const float* x, float b, const float* z, int64_t count,
                       float* y) = 0;
  // y = RMSNorm(x) * weight. `weight` may be null, and y may be x.
  virtual void Normalise(const float* x, const float* weight, float epsilon, int64_t count,
                         float* y) = 0;
  // As UnpackRow.
  virtual void Widen(const quant::RowFormat& format, const std::byte* row, float* y) = 0;

  // Adds `count` values in the order given. `publish` and `keep` may be null, and `keep` may be an
  // addend. If published as BF16, the sum is kept as rounded.
  virtual void AddFloats(std::span<const Addend> addends, int64_t count, void* publish,
                         bool publish_bf16, float* keep) = 0;

  // The largest of 1 to kVocabularyUnit values, and the sum of exp(value - largest). Values of
  // -infinity add nothing, even if there are no others.
  virtual std::pair<float, float> MaxAndSumExp(const float* values, int64_t count) = 0;

 private:
  float InverseRms(const float* x, int64_t count, float epsilon);

  HostMemory memory_;
  int64_t arena_bytes_ = 0;
};

}  // namespace ringlet::kernels
