#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/step.h"
#include "kernels/ops/operands.h"
#include "model/footprint.h"
#include "worker/speculative/draft.h"

namespace ringlet::worker {

// The layers after the last one that makes entries see older tokens only through those entries and
// their own windows. So most tokens of a long prompt can stop there, and change no result.
struct Shortcut {
  int64_t layer = 0;  // Such a token only adds to this layer's caches.
  int64_t reach = 0;  // It must have at least this many tokens after it.

  static std::optional<Shortcut> Of(const model::ModelDescription& model);
};

// The host's side of a step: checks it, lays it out as rows, and takes back the drafts that fail.
// It allocates only when it is made.
class StepRows {
 public:
  StepRows(const model::ModelDescription& model, const model::EngineConfig& engine);

  // Both throw Error for a step that exceeds the engine config. The first gives an empty draft for
  // each run that allows some, and the second lays out what has been put in them since.
  std::span<Draft> OpenDrafts(const Step& step);
  void Read(const Step& step);

  // The rows that go through every layer come first.
  std::span<const kernels::TokenRow> rows() const { return rows_; }
  int64_t deep_rows() const { return deep_rows_; }
  const std::optional<Shortcut>& shortcut() const { return shortcut_; }
  std::span<const kernels::LogitRequest> requests() const { return requests_; }

  // The same rows, completed as the device will complete them.
  std::span<const kernels::TokenRow> resolved_rows() const { return resolved_rows_; }

  // Takes a token for each request, and kMaxTopLogprobs for each or for none. Leaves those that
  // were asked for and follow no rejected draft, and moves each sequence to its last draw.
  void Settle(StepResult& result);
  // The row that would continue a sequence.
  kernels::TokenRow Next(int32_t slot) const;

 private:
  struct Slot {
    int64_t length = 0;
    int64_t furthest = 0;  // The greatest length since the sequence began.
    int32_t last_token = 0;
  };

  void Add(const Step::Run& run);
  void AddDraft(const Step::Run& run);

  model::EngineConfig engine_;
  int64_t vocabulary_;
  bool windowed_;
  std::optional<Shortcut> shortcut_;
  std::vector<Slot> slots_;
  std::vector<kernels::TokenRow> rows_;
  std::vector<kernels::TokenRow> resolved_rows_;
  std::vector<kernels::LogitRequest> requests_;
  std::vector<Draft> drafts_;
  std::vector<size_t> before_drafts_;  // For each draft, the request that should draw its first.
  int64_t deep_rows_ = 0;
};

}  // namespace ringlet::worker
