#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/step.h"
#include "kernels/ops/sampling.h"
#include "model/shortcut.h"
#include "worker/speculative/draft.h"

namespace ringlet::worker {

// The host's side of a step: checks it, and lays it out as rows. It needs no result of the step
// before, and allocates only when it is made.
class InputBatch {
 public:
  // What becomes of a request's result.
  struct Output {
    int32_t slot = 0;
    int32_t top_logprobs = 0;
    bool allows_drafts = false;  // It is the first of a run that does.
    bool is_draft = false;
  };

  InputBatch(const model::ModelDescription& model, const model::EngineConfig& engine);

  // Both throw Error for a step that exceeds the engine config. The first gives a draft for each
  // run that allows some, and the second lays out a row for as many as each then may have.
  std::span<Draft> Open(const Step& step);
  void Read(const Step& step);
  // Adds idle rows to a step of decodes, so that a few CUDA graphs serve every size.
  void PadToBucket();

  std::span<const kernels::TokenRow> rows() const { return rows_; }
  // For each row, as in kernels::NextTokens.
  std::span<const int32_t> next_tokens() const { return next_tokens_; }
  // As in Batch. There are as many whatever the step.
  std::span<const int32_t> offsets() const { return offsets_; }
  // The first so many go through every layer.
  int64_t deep_rows() const { return deep_rows_; }
  const std::optional<model::Shortcut>& shortcut() const { return shortcut_; }
  std::span<const kernels::LogitRequest> requests() const { return requests_; }
  // The rows of the requests that have masks, in the order of those.
  std::span<const int32_t> masked_rows() const { return masked_rows_; }
  // One for each request but the padding's.
  std::span<const Output> outputs() const { return outputs_; }

  // For each draft's row that was not accepted. Until then it counts toward the sequence's length.
  void RollBack(int32_t slot) { --slots_[slot].length; }

 private:
  struct Slot {
    int64_t length = 0;
    int64_t furthest = 0;  // The greatest length since the sequence began.
  };

  void CheckPages(const Step::Run& run) const;
  void Check(const Step::Run& run, int64_t position, int64_t rows) const;
  void Add(const Step::Run& run, int32_t drafts);

  model::EngineConfig engine_;
  int64_t vocabulary_;
  std::optional<int64_t> max_rollback_;
  std::optional<model::Shortcut> shortcut_;
  std::vector<Slot> slots_;
  std::vector<kernels::TokenRow> rows_;
  std::vector<int32_t> next_tokens_;
  std::vector<int32_t> offsets_;
  std::vector<kernels::LogitRequest> requests_;
  std::vector<int32_t> masked_rows_;
  std::vector<Output> outputs_;
  std::vector<Draft> drafts_;
  int64_t deep_rows_ = 0;
};

}  // namespace ringlet::worker
