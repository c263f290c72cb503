#pragma once

#include <map>
#include <vector>

#include "kernels/cuda/gpu.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/proxy.h"
#include "kernels/cuda/stream.h"

namespace ringlet::kernels::cuda {

// What any one operation may use as it likes.
struct Scratch {
  static constexpr int64_t kCounters = 1024;

  std::byte* data = nullptr;
  int64_t bytes = 0;
  unsigned* counters = nullptr;  // For LastToArrive. They are zero between operations.
  // Whether sums may be split to fill the device, which is done in more parts for a small batch.
  bool may_split = true;
};

// What kernels count for themselves, so that a graph needs no new arguments to run again.
struct Progress {
  uint64_t sequence;  // Of the next exchange.
  uint64_t tasks_awaited;
  bool broken;  // A wait has failed, so no later sum is right.
};

// Every operation is kernels on one stream. It serves one ring in its life.
class CudaBackend final : public Backend, private DeviceQueue {
 public:
  // The calling thread's device is `gpu`, and that thread drives it.
  CudaBackend(Gpu gpu, Activations activations, const CudaSizes& sizes);
  ~CudaBackend() override;

  std::string arithmetic() const override { return gpu_.arithmetic; }
  bool batch_invariant() const override { return !scratch_.may_split; }
  void KeepInvariant() override { scratch_.may_split = false; }
  DeviceQueue* queue() override { return this; }

  std::byte* AllocateBytes(int64_t bytes) override { return memory_.OnDevice(bytes); }
  std::span<std::byte> AllocateHostBytes(int64_t bytes) override;
  KvCache AllocateCache(DType dtype, int64_t pages, int64_t heads, int64_t head_dim) override;
  void AttachArena(std::shared_ptr<const Mapping> arena) override;
  int64_t allocated_bytes() const override { return memory_.allocated_bytes() - own_bytes_; }
  void UploadBytes(void* device, const void* host, int64_t bytes) override;
  void DownloadBytes(void* host, const void* device, int64_t bytes) override;
  void ZeroBytes(void* device, int64_t bytes) override;
  void CopyBytes(void* to, const void* from, int64_t bytes) override;
  void Synchronize() override;
  void Settle() noexcept override { proxy_.Settle(); }
  void RunGraph(uint64_t key, FunctionRef<void()> enqueue) override;

  // weights.cc
  Weight AllocateWeight(const quant::WeightFormat& format, int64_t rows, int64_t cols) override;
  void WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                  const quant::PackedMatrix& piece) override;

  // rows.cu
  void ResolveRows(DeviceSpan<TokenRow> rows, const Sequences& sequences) override;
  void AddAndNorm(Matrix<float> residual, Matrix<const float> update, DeviceSpan<const float> bias,
                  float scale, DeviceSpan<const float> weight, float epsilon,
                  Matrix<float> y) override;
  void RopeCosSin(DeviceSpan<const TokenRow> rows, DeviceSpan<const float> frequencies, float scale,
                  Matrix<float> cos_sin) override;
  void NormAndRope(Matrix<float> x, int64_t head_dim, DeviceSpan<const float> norm, float epsilon,
                   Matrix<const float> cos_sin) override;
  void SumSquares(Matrix<const float> x, int64_t head_dim, int64_t first_head,
                  Matrix<float> squares, int64_t first_column) override;
  void NormAcrossHeads(Matrix<float> x, int64_t head_dim, Matrix<const float> squares,
                       int64_t first_column, int64_t heads, DeviceSpan<const float> weight,
                       float epsilon) override;
  void GatherRows(Matrix<const float> x, DeviceSpan<const LogitRequest> requests,
                  Matrix<float> y) override;

  // projections.cu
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
  void WidenSums(Matrix<const int64_t> sums, Matrix<float> y) override;

  // cached_rows.cu
  void PrepareRows(Matrix<float> x, const RowRecipe& recipe,
                   DeviceSpan<const TokenRow> rows) override;
  void QuantizeRows(Matrix<const float> x, const quant::RowFormat& format,
                    std::byte* packed) override;
  void DequantizeRows(const std::byte* packed, const quant::RowFormat& format,
                      Matrix<float> y) override;
  void WriteWindow(const SlidingWindow& recent, DeviceSpan<const TokenRow> rows) override;
  void CompressKv(const CompressorState& compressor, DeviceSpan<const TokenRow> rows,
                  Matrix<float> y) override;
  void WriteCompressedKv(Matrix<const float> x, DeviceSpan<const TokenRow> rows,
                         Matrix<const int32_t> pages, const CompressedKv& compressed) override;

  // attention.cu
  void WriteKvCache(Matrix<const float> keys, Matrix<const float> values,
                    DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                    const KvCache& cache) override;
  void PagedAttention(Matrix<const float> queries, const HeadLayout& heads, float scale,
                      DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                      const KvCache& cache, Matrix<float> y) override;
  void MlaAttention(Matrix<const float> queries, const MlaKv& attended,
                    DeviceSpan<const float> sinks, float scale, DeviceSpan<const TokenRow> rows,
                    Matrix<const int32_t> pages, Matrix<float> y) override;

  // indexer.cu
  void IndexerTopK(const Indexer& indexer, DeviceSpan<const TokenRow> rows,
                   Matrix<const int32_t> pages, Matrix<ScoredIndex> selection) override;

  // streams.cu
  void HcCoefficients(Matrix<const float> residual, const HcWeights& weights,
                      Matrix<float> coefficients) override;
  void HcPost(Matrix<float> residual, Matrix<const float> update,
              Matrix<const float> coefficients) override;
  void HcPre(Matrix<const float> residual, Matrix<const float> coefficients,
             DeviceSpan<const float> norm, float epsilon, Matrix<float> y) override;
  void HcMean(Matrix<const float> residual, int64_t hidden, Matrix<float> y,
              int64_t first_column) override;
  void EngramGate(Matrix<float> residual, Matrix<float> memory,
                  DeviceSpan<const float> query_weight, DeviceSpan<const float> key_weight,
                  float epsilon) override;

  // routing.cu
  void Route(const Router& router, const RouterInputs& inputs, const Routing& routing,
             DeviceSpan<uint64_t> digest) override;

  // sampling.cu
  void ProposeTokens(const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs, Rank rank,
                     Matrix<Candidate> candidates) override;
  void BeginCutoffs(Matrix<const Candidate> candidates, DeviceSpan<Cutoff> cutoffs) override;
  void CountBins(const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs, Cutoff::Filter filter,
                 int round, Matrix<int64_t> bins) override;
  void NarrowCutoffs(Matrix<const int64_t> bins, DeviceSpan<const LogitRequest> requests,
                     Cutoff::Filter filter, int round, DeviceSpan<Cutoff> cutoffs) override;
  void ChooseTokens(const LogitShard& shard, Matrix<const Candidate> candidates,
                    const Sequences& sequences, DeviceSpan<ScoredToken> chosen,
                    DeviceSpan<uint64_t> digest) override;
  void TopLogprobs(const LogitShard& shard, Matrix<const Candidate> candidates,
                   Matrix<ScoredToken> top_tokens) override;

  // exchange.cu
  void RunExchange(const transport::Exchange& exchange, transport::Arena arena,
                   transport::Movement& movement, void* values) override;
  void AwaitHost(const std::function<void()>& task) override;

 private:
  struct CapturedGraph {
    OwnedGraphExec graph;  // Null until its key has come twice.
    std::vector<Proxy::Errand> errands;
    uint64_t last_use = 0;
  };
  struct Download {
    void* host;
    const std::byte* landed;
    int64_t bytes;
  };

  void* handle() const override { return stream_.get(); }
  void Watch(std::function<void(Duration)> watch) override { stream_.Watch(std::move(watch)); }
  void OnProgress(std::function<void()> sign) override { stream_.OnProgress(std::move(sign)); }
  bool capturing() const override { return stream_.capturing(); }
  void DropGraphs() override { graphs_.clear(); }

  // To the proxy, or into the recording that is being made.
  void Post(const Proxy::Errand& errand);

  Gpu gpu_;
  bool may_round_;
  Memory memory_;
  Stream stream_;
  Scratch scratch_;
  Progress* progress_;
  Signals* signals_;
  // A copy into ordinary memory would block, so downloads land here until Synchronize.
  std::byte* landing_;
  int64_t own_bytes_;  // Those above, which a plan does not count.
  int64_t landed_bytes_ = 0;
  std::vector<Download> downloads_;

  std::byte* arena_ = nullptr;  // As kernels see it.
  bool has_exchanged_ = false;

  std::map<uint64_t, CapturedGraph> graphs_;
  uint64_t repeats_ = 0;
  std::vector<Proxy::Errand> captured_errands_;
  Proxy proxy_;
};

}  // namespace ringlet::kernels::cuda
