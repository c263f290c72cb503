#pragma once

#include <array>
#include <memory>
#include <vector>

#include "core/step.h"
#include "worker/engine/input_batch.h"
#include "worker/engine/layer_stack.h"
#include "worker/engine/pending_result.h"
#include "worker/engine/snapshots.h"
#include "worker/layers/linear.h"
#include "worker/sampling/masker.h"
#include "worker/sampling/sampler.h"
#include "worker/speculative/drafter.h"

namespace ringlet::worker {

// Runs steps on one rank's shard, for any family and any back end. All that one step needs of the
// last stays on the device, so it can be launched before that is collected. Calls throw Error for a
// step that exceeds the engine config, or if the ring breaks.
class ModelRunner {
 public:
  static constexpr int kMostLaunched = 2;

  // Allocates all that a step will need. `drafter` replaces the one that the engine config names.
  ModelRunner(const RankModel& rank, Collective& collective,
              std::unique_ptr<Drafter> drafter = nullptr);
  ~ModelRunner() { backend_.Settle(); }

  // Enqueues one pass of the step. If it `counts_experts`, collecting it renews expert_tokens().
  void Launch(const Step& step, bool counts_experts = false);
  int launched() const { return static_cast<int>(launches_ - collections_); }
  // Waits for the oldest pass. False if `give_up` said so first.
  bool Await(FunctionRef<bool()> give_up);
  // Of the oldest pass. It lasts until the next Launch.
  const StepResult& Collect();

  const StepResult& Run(const Step& step) {
    Launch(step);
    return Collect();
  }

  // With no pass in flight.
  void HandOver(const Step::Handover& handover);

  // Starts the disk's reads for a step that is still queued. Any thread may call it.
  void LookAhead(const Step& step) const;

  Masker& masker() { return masker_; }
  // For each layer and routed expert, the tokens that it has been given.
  const std::vector<std::vector<int64_t>>& expert_tokens() const { return expert_tokens_; }
  int64_t engram_reads() const { return engram_ ? engram_->reads() : 0; }

 private:
  void ProposeDrafts(std::span<Draft> drafts, float least_chance);
  // Puts in a run's slot what it continues from.
  void Prepare(const Step::Run& run);
  // Of the step's CUDA graph, for Device::RunGraph.
  uint64_t GraphKey() const;
  // Every CUDA graph is launched here, the drafter's too.
  void RunGraph(uint64_t key, FunctionRef<void()> enqueue);
  // The step whole, or its two halves.
  std::span<Batch> Divide(const Batch& whole, bool only_decodes);
  void Enqueue(const Batch& whole, bool only_decodes);
  void ChooseTokens(kernels::TypedInput hidden, const Batch& whole, Matrix<const uint32_t> masks);
  PendingResult& Pending(uint64_t launch) { return pending_[launch % kMostLaunched]; }

  kernels::Backend& backend_;
  const model::ModelDescription& model_;
  model::EngineConfig engine_;
  Extent<Vocabulary> vocabulary_;
  EngineMemory memory_;
  std::unique_ptr<EngramMemory> engram_;  // May be null.
  LayerStack layers_;
  Linear head_;
  Sampler sampler_;
  Masker masker_;
  InputBatch input_;
  std::unique_ptr<Reducer> reducer_;
  Batch empty_batch_;
  std::array<Batch, 2> halves_;
  std::unique_ptr<Drafter> drafter_;  // May be null.
  std::optional<Snapshots> snapshots_;

  kernels::Sequences sequences_;
  DeviceSpan<kernels::TokenRow> rows_;
  DeviceSpan<int32_t> offsets_;
  DeviceSpan<int32_t> drafting_slots_;
  DeviceSpan<kernels::LogitRequest> requests_;
  Matrix<float> head_input_;
  PendingResult::OnDevice results_;
  Matrix<PenaltyState> penalties_;
  std::span<PenaltyState> staged_penalties_;
  std::vector<int32_t> staged_slots_;
  std::vector<int32_t> drafted_;  // Sequences::drafts, on a CPU.
  std::vector<std::vector<int64_t>> expert_tokens_;

  std::array<PendingResult, kMostLaunched> pending_;
  uint64_t launches_ = 0;
  uint64_t collections_ = 0;
};

}  // namespace ringlet::worker
