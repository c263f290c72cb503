#pragma once

#include <memory>
#include <tuple>
#include <utility>

#include <boost/preprocessor/repetition/enum.hpp>
#include <boost/preprocessor/repetition/enum_params.hpp>

#include "core/timeline.h"
#include "kernels/ops/backend.h"

namespace ringlet::worker {

// Passes every call on to a back end, and puts each operation on a timeline. To time a GPU's, it
// waits for each and replays no graph, which slows the step.
class TracedBackend : public kernels::Backend {
  template <class Result, class... Arguments>
  static std::tuple<Arguments...> ArgumentsOf(Result (kernels::Backend::*)(Arguments...));
  template <auto kMethod, size_t kIndex>
  using Argument = std::tuple_element_t<kIndex, decltype(ArgumentsOf(kMethod))>;

 public:
  explicit TracedBackend(std::unique_ptr<kernels::Backend> inner) : inner_(std::move(inner)) {}

  Timeline& timeline() { return timeline_; }

  // Waits for what has been enqueued since `start`, and records it.
  void Record(Span::Kind kind, std::string_view name, TimePoint start) {
    inner_->Synchronize();
    timeline_.Add(kind, name, start);
  }

  std::string arithmetic() const override { return inner_->arithmetic(); }
  bool batch_invariant() const override { return inner_->batch_invariant(); }
  void KeepInvariant() override { inner_->KeepInvariant(); }
  std::byte* AllocateBytes(int64_t bytes) override { return inner_->AllocateBytes(bytes); }
  kernels::Weight AllocateWeight(const quant::WeightFormat& format, int64_t rows,
                                 int64_t cols) override {
    return inner_->AllocateWeight(format, rows, cols);
  }
  kernels::KvCache AllocateCache(DType dtype, int64_t pages, int64_t heads,
                                 int64_t head_dim) override {
    return inner_->AllocateCache(dtype, pages, heads, head_dim);
  }
  void AttachArena(std::shared_ptr<const Mapping> arena) override {
    inner_->AttachArena(std::move(arena));
  }
  int64_t allocated_bytes() const override { return inner_->allocated_bytes(); }
  void WritePiece(const kernels::Weight& weight, int64_t first_row, int64_t first_col,
                  const quant::PackedMatrix& piece) override {
    inner_->WritePiece(weight, first_row, first_col, piece);
  }
  void Synchronize() override { inner_->Synchronize(); }
  void Settle() noexcept override { inner_->Settle(); }
  kernels::DeviceQueue* queue() override { return inner_->queue(); }
  std::span<std::byte> AllocateHostBytes(int64_t bytes) override {
    return inner_->AllocateHostBytes(bytes);
  }
  void RunGraph(uint64_t, FunctionRef<void()> enqueue) override { enqueue(); }

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
#define RINGLET_PARAMETER(z, index, name) Argument<&kernels::Backend::name, index> argument##index
#define RINGLET_TRACED(name, arity)                                   \
  void name(BOOST_PP_ENUM(arity, RINGLET_PARAMETER, name)) override { \
    const TimePoint start = Clock::now();                             \
    inner_->name(BOOST_PP_ENUM_PARAMS(arity, argument));              \
    Record(Span::Kind::kKernel, #name, start);                        \
  }
  RINGLET_TRACED(AwaitHost, 1)
  RINGLET_TRACED(UploadBytes, 3)
  RINGLET_TRACED(DownloadBytes, 3)
  RINGLET_TRACED(ZeroBytes, 2)
  RINGLET_TRACED(CopyBytes, 3)
  RINGLET_TRACED(ResolveRows, 2)
  RINGLET_TRACED(Embed, 4)
  RINGLET_TRACED(AddAndNorm, 7)
  RINGLET_TRACED(Linear, 5)
  RINGLET_TRACED(GroupedLinear, 3)
  RINGLET_TRACED(RopeCosSin, 4)
  RINGLET_TRACED(NormAndRope, 5)
  RINGLET_TRACED(SumSquares, 5)
  RINGLET_TRACED(NormAcrossHeads, 7)
  RINGLET_TRACED(WriteKvCache, 5)
  RINGLET_TRACED(PagedAttention, 7)
  RINGLET_TRACED(PrepareRows, 3)
  RINGLET_TRACED(QuantizeRows, 3)
  RINGLET_TRACED(DequantizeRows, 3)
  RINGLET_TRACED(WriteWindow, 2)
  RINGLET_TRACED(CompressKv, 3)
  RINGLET_TRACED(WriteCompressedKv, 4)
  RINGLET_TRACED(IndexerTopK, 4)
  RINGLET_TRACED(MlaAttention, 7)
  RINGLET_TRACED(HcCoefficients, 3)
  RINGLET_TRACED(HcPost, 3)
  RINGLET_TRACED(HcPre, 5)
  RINGLET_TRACED(HcMean, 4)
  RINGLET_TRACED(EngramGate, 5)
  RINGLET_TRACED(Route, 4)
  RINGLET_TRACED(ExpertsUp, 5)
  RINGLET_TRACED(ExpertsDown, 4)
  RINGLET_TRACED(LinearCells, 4)
  RINGLET_TRACED(ExpertsDownCells, 4)
  RINGLET_TRACED(WidenSums, 2)
  RINGLET_TRACED(GatherRows, 3)
  RINGLET_TRACED(ProposeTokens, 4)
  RINGLET_TRACED(BeginCutoffs, 2)
  RINGLET_TRACED(CountBins, 5)
  RINGLET_TRACED(NarrowCutoffs, 5)
  RINGLET_TRACED(ChooseTokens, 5)
  RINGLET_TRACED(TopLogprobs, 3)
  RINGLET_TRACED(RunExchange, 4)
#undef RINGLET_TRACED
#undef RINGLET_PARAMETER
  // NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)

 private:
  std::unique_ptr<kernels::Backend> inner_;
  Timeline timeline_;
};

}  // namespace ringlet::worker
