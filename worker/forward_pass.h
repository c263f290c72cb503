#pragma once

#include <memory>
#include <vector>

#include "core/step.h"
#include "worker/drafter.h"
#include "worker/layer_stack.h"
#include "worker/sampler.h"
#include "worker/step_rows.h"

namespace ringlet {

// Runs steps on one rank's shard, for any family and any back end.
class ForwardPass {
 public:
  // Allocates all that a step will need. `drafter` replaces the one that the capacity names.
  ForwardPass(const SublayerParts& parts, Collective& collective,
              std::unique_ptr<Drafter> drafter = nullptr);

  // The result lasts until the next call. Throws Error for a step that exceeds the capacity, or if
  // the ring breaks.
  const StepResult& Run(const Step& step);

  // For each layer and routed expert, the tokens that have picked it. It waits for the device.
  std::vector<std::vector<int64_t>> ExpertPicks();

 private:
  // Puts in a run's slot what it continues from.
  void Prepare(const Step::Run& run);
  void CopySlot(int64_t from, int64_t to);
  void DownloadResult();
  // For Backend::Repeat.
  uint64_t KeyOfStep() const;
  DeviceSpan<TokenRow> Upload(const Step& step);
  Matrix<const float> RunLayers(DeviceSpan<const TokenRow> rows);
  void ChooseTokens(Matrix<const float> hidden, DeviceSpan<const TokenRow> rows);

  Backend& backend_;
  const ModelDescription& model_;
  Capacity capacity_;
  Extent<Vocabulary> vocabulary_;

  Weight head_;
  std::unique_ptr<EngramMemory> engram_;
  LayerStack layers_;

  Workspace space_;
  std::unique_ptr<Epilogue> epilogue_;
  Batch context_;                     // With no rows.
  std::unique_ptr<Drafter> drafter_;  // May be null.
  Sampler sampler_;
  DeviceSpan<LogitRequest> requests_;
  DeviceSpan<ScoredToken> chosen_;
  DeviceSpan<ScoredToken> likeliest_;
  Matrix<TokenUse> uses_;
  std::vector<TokenUse> staged_uses_;
  DeviceSpan<float> head_input_;
  DeviceSpan<float> logits_;

  StepRows step_rows_;
  StepResult result_;
};

}  // namespace ringlet
