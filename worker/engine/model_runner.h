#pragma once

#include <memory>
#include <vector>

#include "core/step.h"
#include "worker/engine/layer_stack.h"
#include "worker/engine/step_rows.h"
#include "worker/sampling/sampler.h"
#include "worker/speculative/drafter.h"

namespace ringlet::worker {

// Runs steps on one rank's shard, for any family and any back end.
class ModelRunner {
 public:
  // Allocates all that a step will need. `drafter` replaces the one that the engine config names.
  ModelRunner(const SublayerParts& parts, Collective& collective,
              std::unique_ptr<Drafter> drafter = nullptr);

  // The result lasts until the next call. Throws Error for a step that exceeds the engine config,
  // or if the ring breaks.
  const StepResult& Run(const Step& step);

  // For each layer and routed expert, the tokens that have picked it. It waits for the device.
  std::vector<std::vector<int64_t>> ExpertTokenCounts();

 private:
  // Puts in a run's slot what it continues from.
  void Prepare(const Step::Run& run);
  void CopySlot(int64_t from, int64_t to);
  void DownloadResult();
  // For Backend::Repeat.
  uint64_t KeyOfStep() const;
  DeviceSpan<kernels::TokenRow> Upload(const Step& step);
  Matrix<const float> RunLayers(DeviceSpan<const kernels::TokenRow> rows);
  void ChooseTokens(Matrix<const float> hidden, DeviceSpan<const kernels::TokenRow> rows);

  kernels::Backend& backend_;
  const model::ModelDescription& model_;
  model::EngineConfig engine_;
  Extent<Vocabulary> vocabulary_;

  kernels::Weight head_;
  std::unique_ptr<EngramMemory> engram_;
  LayerStack layers_;

  Workspace space_;
  std::unique_ptr<Reducer> reducer_;
  Batch context_;                     // With no rows.
  std::unique_ptr<Drafter> drafter_;  // May be null.
  Sampler sampler_;
  DeviceSpan<kernels::LogitRequest> requests_;
  DeviceSpan<ScoredToken> chosen_;
  DeviceSpan<ScoredToken> top_tokens_;
  Matrix<PenaltyState> penalties_;
  std::vector<PenaltyState> staged_penalties_;
  DeviceSpan<float> head_input_;
  DeviceSpan<float> logits_;

  StepRows step_rows_;
  StepResult result_;
};

}  // namespace ringlet::worker
