#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#ifndef __CUDACC__  // nvcc cannot compile fmt.
#include "core/error.h"
#endif
#include "core/function_ref.h"
#include "core/os/mapping.h"
#include "kernels/ops/operands.h"
#include "kernels/ops/row_operands.h"
#include "kernels/ops/views.h"
#include "quant/packed_matrix.h"
#include "transport/schedule/exchange.h"

namespace ringlet::kernels {

// Whether a back end may round the operands of products for speed. A CPU then rounds the inputs of
// a 4-bit matrix to 8 bits, in groups of 32, and a GPU rounds both sides of most products to 16
// bits.
enum class Activations { kF32, kMayRound };

// The queue of a device that works apart from the host, for a library that adds work of its own.
class DeviceQueue {
 public:
  virtual ~DeviceQueue() = default;

  virtual void* handle() const = 0;
  // `watch` is called all through each wait for the device, with the time since that last got on.
  // It may throw to end the wait. An empty one removes the last.
  virtual void Watch(std::function<void(Duration stalled)> watch) = 0;
  // `sign` is called during waits for the device, each time that has finished a few operations.
  virtual void OnProgress(std::function<void()> sign) = 0;
  // Whether what is enqueued now goes into a graph.
  virtual bool capturing() const = 0;
  // Drops what Backend::Repeat has recorded, and with it any hold on the library's objects.
  virtual void DropGraphs() = 0;
};

// A device, as the forward pass sees it.
//
// Operations only enqueue. They run in order, allocate nothing and return nothing to the host;
// results are known only after Download and Synchronize. They take every shape, empty ones too.
// Activations are F32, and outputs do not overlap inputs unless the operation says so. One thread
// drives a back end.
class Backend {
 public:
  virtual ~Backend() = default;

  // Back ends with the same name and Activations give the same bits for the same operands. Ranks
  // must have that in common, as each computes the routers for itself. Its first word names the
  // device.
  virtual std::string arithmetic() const = 0;

  // Whether each row's result has the same bits whatever else is in the batch.
  virtual bool batch_invariant() const = 0;
  // Makes that so for all later operations, and for any share of the heads or of the outputs.
  virtual void KeepInvariant() = 0;

  // Null if each operation has ended when it returns.
  virtual DeviceQueue* queue() = 0;

  // ---- Memory: zeroed, and the back end's until it is destroyed. ----

  virtual std::byte* AllocateBytes(int64_t bytes) = 0;
  virtual Weight AllocateWeight(const quant::WeightFormat& format, int64_t rows, int64_t cols) = 0;
  virtual KvCache AllocateCache(DType dtype, int64_t pages, int64_t heads, int64_t head_dim) = 0;
  // The host's, for uploads that follow AwaitHost.
  virtual std::span<std::byte> AllocateHostBytes(int64_t bytes) = 0;
  // Lets the device reach the arena of a ring's links, which then counts as allocated.
  virtual void AttachArena(std::shared_ptr<const Mapping> arena) = 0;
  virtual int64_t allocated_bytes() const = 0;

  // Fills a piece of a weight from host memory, and returns when that may be reused. A piece is cut
  // at its format's units and at whole panels. It has whole rows or, in EXL3, whole columns, and in
  // MXFP4-CSF both. Unlike all else, several threads may call this at one time.
  virtual void WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                          const quant::PackedMatrix& piece) = 0;

  // The host's side must stay as it is until Synchronize returns.
  virtual void UploadBytes(void* device, const void* host, int64_t bytes) = 0;
  virtual void DownloadBytes(void* host, const void* device, int64_t bytes) = 0;
  virtual void ZeroBytes(void* device, int64_t bytes) = 0;
  // Within the device. The two do not overlap.
  virtual void CopyBytes(void* to, const void* from, int64_t bytes) = 0;
  // Waits for all that was enqueued. A failed collective throws Error here, if not before.
  virtual void Synchronize() = 0;
  // Gives up on what is enqueued, and returns once no Movement or host task of it is in use.
  virtual void Settle() noexcept = 0;

  // Holds back all later operations until `task` has returned, perhaps on another thread. What it
  // throws is thrown here or by Synchronize. It must live as long as it is enqueued or recorded.
  virtual void AwaitHost(const std::function<void()>& task) = 0;

  // Calls `enqueue`, or replays what an earlier call with the same key enqueued. So the key must
  // stand for every argument of those operations. They include no Download or Synchronize, and
  // upload only from AllocateHostBytes.
  virtual void RunGraph(uint64_t key, FunctionRef<void()> enqueue) = 0;

  template <class T>
  DeviceSpan<T> Allocate(int64_t count) {
    return {reinterpret_cast<T*>(AllocateBytes(count * int64_t{sizeof(T)})), count};
  }
  // Returns the part of `device` that is written.
  template <class T>
  DeviceSpan<T> Upload(DeviceSpan<T> device, std::type_identity_t<std::span<const T>> host) {
    UploadBytes(device.data, host.data(), static_cast<int64_t>(host.size_bytes()));
    return device.First(std::ssize(host));
  }
  // Allocates and fills, for set-up: it waits for the device.
  template <class T>
  DeviceSpan<T> Store(std::type_identity_t<std::span<const T>> host) {
    const DeviceSpan<T> device = Upload(Allocate<T>(std::ssize(host)), host);
    Synchronize();
    return device;
  }
  LinearGroups StoreGroups(std::span<const LinearGroup> blocks) {
    LinearGroups table{Store<LinearGroup>(blocks)};
    for (const LinearGroup& block : blocks) {
      table.most_inputs = std::max(table.most_inputs, block.weight.cols);
      table.most_outputs = std::max(table.most_outputs, block.weight.rows);
    }
    return table;
  }
  template <class T>
  void Download(std::remove_const_t<T>* host, DeviceSpan<T> device) {
    DownloadBytes(host, device.data, device.size * int64_t{sizeof(T)});
  }
  template <class T>
  void Zero(DeviceSpan<T> device) {
    ZeroBytes(device.data, device.size * int64_t{sizeof(T)});
  }

  // ---- Rows ----

  // Completes the rows that continue a sequence, and sets each sequence's length to its last row's.
  virtual void ResolveRows(DeviceSpan<TokenRow> rows, const Sequences& sequences) = 0;

  // y[r] = the embedding of rows[r].token, or zero if the token is outside `tokens`, which `table`
  // holds, plain or in FP8.
  virtual void Embed(const Weight& table, Extent<Vocabulary> tokens,
                     DeviceSpan<const TokenRow> rows, Matrix<float> y) = 0;

  // residual += scale * (update + bias), then y = RMSNorm(residual) * weight. `bias` may be empty.
  virtual void AddAndNorm(Matrix<float> residual, Matrix<const float> update,
                          DeviceSpan<const float> bias, float scale, DeviceSpan<const float> weight,
                          float epsilon, Matrix<float> y) = 0;

  // y = scale * x * weight^T + bias. `bias` is empty, or one row for all, or a row for each. The
  // bits do not depend on the thread count.
  virtual void Linear(Matrix<const float> x, const Weight& weight, DeviceSpan<const float> bias,
                      float scale, Matrix<float> y) = 0;

  // Each block's projection of its own columns of x. Other columns of y are left as they are.
  virtual void GroupedLinear(Matrix<const float> x, const LinearGroups& table, Matrix<float> y) = 0;

  // ---- Grouped-query attention ----

  // turns[r] = scale * (the cosines, then the sines) of rows[r].position * frequencies.
  virtual void RopeCosSin(DeviceSpan<const TokenRow> rows, DeviceSpan<const float> frequencies,
                          float scale, Matrix<float> cos_sin) = 0;

  // In place, for each head of x [rows, heads * head_dim]: RMSNorm if `norm` is not empty, then
  // rotation of channel i with channel i + turns.cols / 2. Channels past turns.cols are not turned.
  virtual void NormAndRope(Matrix<float> x, int64_t head_dim, DeviceSpan<const float> norm,
                           float epsilon, Matrix<const float> cos_sin) = 0;

  // The two halves of an RMSNorm over heads that several ranks hold. The first writes the sum of
  // squares of each head of x from `first_head` on, to the columns of `squares` from
  // `first_column`. The second divides x by the root mean square that `heads` such columns give,
  // and multiplies it by `weight`.
  virtual void SumSquares(Matrix<const float> x, int64_t head_dim, int64_t first_head,
                          Matrix<float> squares, int64_t first_column) = 0;
  virtual void NormAcrossHeads(Matrix<float> x, int64_t head_dim, Matrix<const float> squares,
                               int64_t first_column, int64_t heads, DeviceSpan<const float> weight,
                               float epsilon) = 0;

  // Stores keys and values [rows, cache.heads * head_dim] at the rows' positions.
  virtual void WriteKvCache(Matrix<const float> keys, Matrix<const float> values,
                            DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                            const KvCache& cache) = 0;

  // Causal attention of queries [rows, heads.queries.size() * head_dim] over the cache, which
  // already holds the rows themselves. y has the shape of the queries.
  virtual void PagedAttention(Matrix<const float> queries, const HeadLayout& heads, float scale,
                              DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                              const KvCache& cache, Matrix<float> y) = 0;

  // ---- Attention over rows that all heads share. Each matrix has the first rows of the step. ----

  // In place.
  virtual void PrepareRows(Matrix<float> x, const RowRecipe& recipe,
                           DeviceSpan<const TokenRow> rows) = 0;

  virtual void QuantizeRows(Matrix<const float> x, const quant::RowFormat& format,
                            std::byte* packed) = 0;
  virtual void DequantizeRows(const std::byte* packed, const quant::RowFormat& format,
                              Matrix<float> y) = 0;

  // Copies the fresh rows into the rings, once nothing more in this step will read them.
  virtual void WriteWindow(const SlidingWindow& recent, DeviceSpan<const TokenRow> rows) = 0;

  // y[r] = the entry that rows[r] completes, or zero.
  virtual void CompressKv(const CompressorState& compressor, DeviceSpan<const TokenRow> rows,
                          Matrix<float> y) = 0;

  // Stores x[r] if rows[r] completes an entry.
  virtual void WriteCompressedKv(Matrix<const float> x, DeviceSpan<const TokenRow> rows,
                                 Matrix<const int32_t> pages, const CompressedKv& compressed) = 0;

  // Selects each row's best entries, the lower id winning a tie and NaN counting as the worst. It
  // needs no memory that grows with the sequence. Scores in the results are unspecified, and which
  // entries are selected does not depend on the thread count.
  virtual void IndexerTopK(const Indexer& indexer, DeviceSpan<const TokenRow> rows,
                           Matrix<const int32_t> pages, Matrix<ScoredIndex> selection) = 0;

  // Attention of queries [rows, heads * width], into y [rows, heads * value_width]. `sinks` is
  // empty, or has for each head a score that joins the softmax and has no value.
  virtual void MlaAttention(Matrix<const float> queries, const MlaKv& attended,
                            DeviceSpan<const float> sinks, float scale,
                            DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                            Matrix<float> y) = 0;

  // ---- Hyper-connections, on streams [rows, n * hidden]. The bits do not depend on the thread
  // count. ----

  // The norm, the projection and all of Sinkhorn's iterations.
  virtual void HcCoefficients(Matrix<const float> residual, const HcWeights& weights,
                              Matrix<float> coefficients) = 0;

  // Mixes the streams and adds the update to each. With no coefficients, each becomes the update.
  virtual void HcPost(Matrix<float> residual, Matrix<const float> update,
                      Matrix<const float> coefficients) = 0;

  // y = RMSNorm(the weighted sum of the streams) * norm. With no coefficients, of the first stream.
  virtual void HcPre(Matrix<const float> residual, Matrix<const float> coefficients,
                     DeviceSpan<const float> norm, float epsilon, Matrix<float> y) = 0;

  // Writes the mean of each row's streams to the columns of y from `first_column` on.
  virtual void HcMean(Matrix<const float> residual, int64_t hidden, Matrix<float> y,
                      int64_t first_column) = 0;

  // Engram. A row of `memory` is a key for each stream and then a value, which is added to each
  // stream as far as that matches its key. The keys are overwritten.
  virtual void EngramGate(Matrix<float> residual, Matrix<float> memory,
                          DeviceSpan<const float> query_weight, DeviceSpan<const float> key_weight,
                          float epsilon) = 0;

  // ---- Experts ----

  // Makes router.experts_per_token() picks for each row, the lower index winning a tie, and folds
  // them into `digest` [1].
  virtual void Route(const Router& router, const RouterInputs& inputs, const Routing& routing,
                     DeviceSpan<uint64_t> digest) = 0;

  // hidden[p] = silu(gate * x[row]) * (up * x[row]) for each pick p, after the first product is
  // clamped to `limit` from above and the second from both sides. hidden.cols is at least the
  // widest expert's channels; the columns past an expert's own are left undefined.
  virtual void ExpertsUp(Matrix<const float> x, const Routing& routing,
                         DeviceSpan<const Expert> experts, float limit, Matrix<float> hidden) = 0;

  // y[row] = the sum over its picks p, in a fixed order, of weight * down * hidden[p].
  virtual void ExpertsDown(Matrix<const float> hidden, const Routing& routing,
                           DeviceSpan<const Expert> experts, Matrix<float> y) = 0;

  // ---- Exact mode. `sums` is [rows, outputs + 1], as kernels/ops/rules/fixed_sums.h describes.
  // ----

  // As Linear, with a term for each `cell` inputs, which is a value of CellOf.
  virtual void LinearCells(Matrix<const float> x, const Weight& weight, int64_t cell,
                           Matrix<int64_t> sums) = 0;

  // As ExpertsDown, with a term for each kExpertCell channels of each pick.
  virtual void ExpertsDownCells(Matrix<const float> hidden, const Routing& routing,
                                DeviceSpan<const Expert> experts, Matrix<int64_t> sums) = 0;

  // A row that had a term out of range becomes NaN.
  virtual void WidenSums(Matrix<const int64_t> sums, Matrix<float> y) = 0;

  // ---- Sampling: see worker/sampling/sampler.h for how these fit together. ----

  // y[i] = x[requests[i].row].
  virtual void GatherRows(Matrix<const float> x, DeviceSpan<const LogitRequest> requests,
                          Matrix<float> y) = 0;

  // Writes column `rank` of candidates [requests, ranks], and zeroes the rest. With no cutoffs the
  // filters are ignored. The noise is a function of the seed, the position and the token id alone.
  virtual void ProposeTokens(const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs, Rank rank,
                             Matrix<Candidate> candidates) = 0;

  // Starts the cutoffs from every rank's candidates, keeping all tokens.
  virtual void BeginCutoffs(Matrix<const Candidate> candidates, DeviceSpan<Cutoff> cutoffs) = 0;

  // One round of a search: bins [requests, Cutoff::kBins] are counted, then summed over the ranks
  // by the caller, then used to narrow. A request that does not use the filter is left alone.
  virtual void CountBins(const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs,
                         Cutoff::Filter filter, int round, Matrix<int64_t> bins) = 0;
  virtual void NarrowCutoffs(Matrix<const int64_t> bins, DeviceSpan<const LogitRequest> requests,
                             Cutoff::Filter filter, int round, DeviceSpan<Cutoff> cutoffs) = 0;

  // Takes each request's best candidate, remembers drawn tokens in `sequences` and shard.uses, and
  // folds the tokens into `digest` [1]. A logit of -infinity rules its token out. If that leaves
  // none, or if any logit is NaN or +infinity, the log-probability is NaN.
  virtual void ChooseTokens(const LogitShard& shard, Matrix<const Candidate> candidates,
                            const Sequences& sequences, DeviceSpan<ScoredToken> chosen,
                            DeviceSpan<uint64_t> digest) = 0;

  // Row i of `likeliest` [requests, kMaxTopLogprobs] begins with requests[i].alternatives of this
  // share's tokens, as StepResult describes them. The rest is left as it is.
  virtual void TopLogprobs(const LogitShard& shard, Matrix<const Candidate> candidates,
                           Matrix<ScoredToken> top_tokens) = 0;

  // ---- Collectives ----

  // The arithmetic of one exchange: publishes, waits and adds as its schedule says. `values` are
  // int64 for Wire::kInt64 and floats otherwise, and are replaced by the sum over all ranks.
  virtual void RunExchange(const transport::Exchange& exchange, transport::Arena arena,
                           transport::Movement& movement, void* values) = 0;
};

}  // namespace ringlet::kernels
