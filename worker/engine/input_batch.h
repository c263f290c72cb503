#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/step.h"
#include "kernels/ops/sampling.h"
#include "model/footprint.h"
#include "worker/engine/batch.h"
#include "worker/speculative/draft.h"

namespace ringlet::worker {

// The layers after the last one that writes KV cache pages see older tokens only through those
// pages and their own sliding windows. So in a long prefill most tokens can stop there, and change
// no result.
struct Shortcut {
  int64_t layer = 0;  // Such a token only adds to this layer's KV cache.
  int64_t reach = 0;  // It must have at least this many tokens after it.

  static std::optional<Shortcut> Of(const model::ModelDescription& model);
};

// The host's side of a step: checks it, lays it out as rows, and rolls back the rejected drafts.
// It allocates only when it is made.
class InputBatch {
 public:
  InputBatch(const model::ModelDescription& model, const model::EngineConfig& engine);

  // Both throw Error for a step that exceeds the engine config. The first gives an empty draft for
  // each run that allows some, and the second lays out what has been put in them since.
  std::span<Draft> OpenDrafts(const Step& step);
  void Read(const Step& step);

  std::span<const kernels::TokenRow> rows() const { return rows_; }
  // As in Batch.
  std::span<const int32_t> offsets() const { return offsets_; }
  // Those that go through every layer.
  BatchPrefix deep() const { return deep_; }
  const std::optional<Shortcut>& shortcut() const { return shortcut_; }
  std::span<const kernels::LogitRequest> requests() const { return requests_; }

  // The same rows, completed as the device will complete them.
  std::span<const kernels::TokenRow> resolved_rows() const { return resolved_rows_; }

  // Takes a token for each request, and kMaxTopLogprobs for each or for none. Keeps those that were
  // asked for and follow no rejected draft, and rolls each sequence back to its last kept sample.
  void Accept(StepResult& result);
  // After Accept: how many of a sequence's rows in the step were accepted.
  int64_t Accepted(int32_t slot) const { return slots_[slot].length - slots_[slot].step_start; }

  // The row that would continue a sequence.
  kernels::TokenRow Next(int32_t slot) const;

 private:
  struct Slot {
    int64_t length = 0;
    int64_t furthest = 0;    // The greatest length since the sequence began.
    int64_t step_start = 0;  // The position of its first row in the last step.
    int32_t last_token = 0;
  };

  void Add(const Step::Run& run);
  void AddDraft(const Step::Run& run);

  model::EngineConfig engine_;
  int64_t vocabulary_;
  std::optional<int64_t> max_rollback_;
  std::optional<Shortcut> shortcut_;
  std::vector<Slot> slots_;
  std::vector<kernels::TokenRow> rows_;
  std::vector<kernels::TokenRow> resolved_rows_;
  std::vector<int32_t> offsets_;
  std::vector<kernels::LogitRequest> requests_;
  std::vector<Draft> drafts_;
  std::vector<size_t> before_drafts_;  // For each draft, the request that should sample its first.
  BatchPrefix deep_;
};

}  // namespace ringlet::worker
