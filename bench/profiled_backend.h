#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <tuple>
#include <utility>

#include <boost/preprocessor/repetition/enum.hpp>
#include <boost/preprocessor/repetition/enum_params.hpp>

#include "core/clock.h"
#include "kernels/backend.h"

namespace ringlet {

// Passes every call on to a back end of the host's, and counts and times the operations.
class ProfiledBackend : public Backend {
  template <class Result, class... Arguments>
  static std::tuple<Arguments...> ArgumentsOf(Result (Backend::*)(Arguments...));
  template <auto kMethod, size_t kIndex>
  using Argument = std::tuple_element_t<kIndex, decltype(ArgumentsOf(kMethod))>;

 public:
  struct Use {
    int64_t calls = 0;
    double seconds = 0;
  };

  explicit ProfiledBackend(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {}

  // By operation, since the last call.
  std::map<std::string_view, Use> TakeUses() { return std::exchange(uses_, {}); }

  std::string arithmetic() const override { return inner_->arithmetic(); }
  bool batch_invariant() const override { return inner_->batch_invariant(); }
  void KeepInvariant() override { inner_->KeepInvariant(); }
  std::byte* AllocateBytes(int64_t bytes) override { return inner_->AllocateBytes(bytes); }
  Weight AllocateWeight(const WeightFormat& format, int64_t rows, int64_t cols) override {
    return inner_->AllocateWeight(format, rows, cols);
  }
  KvCache AllocateCache(DType dtype, int64_t pages, int64_t heads, int64_t head_dim) override {
    return inner_->AllocateCache(dtype, pages, heads, head_dim);
  }
  const Mapping& AllocateArena() override { return inner_->AllocateArena(); }
  int64_t allocated_bytes() const override { return inner_->allocated_bytes(); }
  void WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                  const PackedMatrix& piece) override {
    inner_->WritePiece(weight, first_row, first_col, piece);
  }
  void Synchronize() override { inner_->Synchronize(); }
  void Settle() noexcept override { inner_->Settle(); }
  DeviceQueue* queue() override { return inner_->queue(); }
  std::span<std::byte> AllocateHostBytes(int64_t bytes) override {
    return inner_->AllocateHostBytes(bytes);
  }
  void AwaitHost(const std::function<void()>& task) override { inner_->AwaitHost(task); }
  void Repeat(uint64_t key, FunctionRef<void()> enqueue) override { inner_->Repeat(key, enqueue); }

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
#define RINGLET_PARAMETER(z, index, name) Argument<&Backend::name, index> argument##index
#define RINGLET_PROFILED(name, arity)                                 \
  void name(BOOST_PP_ENUM(arity, RINGLET_PARAMETER, name)) override { \
    const TimePoint start = Clock::now();                             \
    inner_->name(BOOST_PP_ENUM_PARAMS(arity, argument));              \
    Use& use = uses_[#name];                                          \
    use = {use.calls + 1, use.seconds + SecondsSince(start)};         \
  }
  RINGLET_PROFILED(UploadBytes, 3)
  RINGLET_PROFILED(DownloadBytes, 3)
  RINGLET_PROFILED(ZeroBytes, 2)
  RINGLET_PROFILED(CopyBytes, 3)
  RINGLET_PROFILED(ResolveRows, 2)
  RINGLET_PROFILED(Embed, 4)
  RINGLET_PROFILED(AddAndNorm, 7)
  RINGLET_PROFILED(Project, 5)
  RINGLET_PROFILED(ProjectBlocks, 3)
  RINGLET_PROFILED(ComputeTurns, 4)
  RINGLET_PROFILED(NormAndRotate, 5)
  RINGLET_PROFILED(SumSquares, 5)
  RINGLET_PROFILED(NormAcrossHeads, 7)
  RINGLET_PROFILED(WriteCache, 5)
  RINGLET_PROFILED(Attend, 7)
  RINGLET_PROFILED(PrepareRows, 3)
  RINGLET_PROFILED(PackRows, 3)
  RINGLET_PROFILED(UnpackRows, 3)
  RINGLET_PROFILED(KeepRows, 2)
  RINGLET_PROFILED(PoolRows, 3)
  RINGLET_PROFILED(StoreEntries, 4)
  RINGLET_PROFILED(SelectEntries, 4)
  RINGLET_PROFILED(AttendRows, 7)
  RINGLET_PROFILED(WeighStreams, 3)
  RINGLET_PROFILED(MixStreams, 3)
  RINGLET_PROFILED(CollapseStreams, 5)
  RINGLET_PROFILED(AverageStreams, 4)
  RINGLET_PROFILED(AddMemory, 5)
  RINGLET_PROFILED(Route, 4)
  RINGLET_PROFILED(ExpertsUp, 5)
  RINGLET_PROFILED(ExpertsDown, 4)
  RINGLET_PROFILED(ProjectCells, 4)
  RINGLET_PROFILED(ExpertsDownCells, 4)
  RINGLET_PROFILED(WidenSums, 2)
  RINGLET_PROFILED(GatherRows, 3)
  RINGLET_PROFILED(ProposeTokens, 4)
  RINGLET_PROFILED(BeginCutoffs, 2)
  RINGLET_PROFILED(CountBins, 5)
  RINGLET_PROFILED(NarrowCutoffs, 5)
  RINGLET_PROFILED(ChooseTokens, 5)
  RINGLET_PROFILED(ListLikeliest, 3)
  RINGLET_PROFILED(RunExchange, 4)
#undef RINGLET_PROFILED
#undef RINGLET_PARAMETER
  // NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)

 private:
  std::unique_ptr<Backend> inner_;
  std::map<std::string_view, Use> uses_;
};

}  // namespace ringlet
