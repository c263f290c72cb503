#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <thread>

#include "core/step.h"
#include "worker/layers/sublayer.h"
#include "worker/sampling/constraint_state.h"
#include "worker/sampling/grammar_store.h"

namespace ringlet::worker {

// Constrained decoding: makes the masks of a pass, for this rank's share of the vocabulary, on a
// thread of its own while the layers run. It learns each row's token from the device, so a pass can
// still be launched before the last has ended. A pass with no constrained run calls none of it.
class Masker {
 public:
  // The processor time that one sequence's masks may take: so much each, and so much more in a row.
  // An ambiguous grammar can take far longer, and every other sequence would wait for it.
  static constexpr auto kTimeForEachMask = std::chrono::milliseconds(20);
  static constexpr auto kTimeToSpare = std::chrono::seconds(1);

  explicit Masker(const LayerContext& context);

  // Starts on a step's grammars, as soon as it arrives.
  void Receive(Step& step);
  const GrammarStore& grammars() const { return grammars_; }

  // Those that have passed that limit. This rank offers no more tokens for them.
  std::vector<int32_t> SlowSlots();

  // For each pass in turn. `rows` are those with masks, in the order of LogitRequest::mask.
  void Plan(const Step& step, std::span<const int32_t> rows);
  // These two enqueue: the first once the rows are resolved, and the second before they are
  // sampled. Neither depends on more than the numbers of rows and requests, so a graph can hold it.
  void Begin(DeviceSpan<const kernels::TokenRow> rows);
  Matrix<const uint32_t> End(int64_t requests);

 private:
  struct Start {
    int32_t slot = 0;
    Constraint constraint;
    std::shared_ptr<const text::CompiledGrammar> grammar;
  };
  struct Slot {
    std::optional<ConstraintState> state;
    Duration spare{};
  };
  struct Pass {
    std::vector<uint64_t> unloaded;
    std::vector<Start> starts;
    std::vector<int32_t> rows;
  };

  void Run(const std::stop_token& stop);
  void Mask(Pass pass);
  void OnRows();
  void AwaitMasks();

  kernels::Backend& backend_;
  Extent<Vocabulary> share_;
  std::shared_ptr<const text::TokenTable> tokens_;
  GrammarStore grammars_;
  std::vector<uint64_t> unloaded_;  // Since the last pass.

  std::span<kernels::TokenRow> host_rows_;
  Matrix<uint32_t> host_masks_;
  Matrix<uint32_t> masks_;
  std::vector<Slot> slots_;  // The thread's alone.
  const std::function<void()> on_rows_ = [this] { OnRows(); };
  const std::function<void()> await_masks_ = [this] { AwaitMasks(); };

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Pass> passes_;  // No more than the model runner has launched.
  bool due_ = false;         // The rows of the first have come, and its masks are yet to be made.
  std::string failure_;
  std::set<int32_t> slow_;
  std::jthread thread_;  // From the first pass on.
};

}  // namespace ringlet::worker
