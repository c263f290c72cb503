#include "worker/engine/input_batch.h"

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "kernels/ops/drafts.h"

namespace ringlet::worker {
namespace {

void RequireOfStep(bool holds) {
  if (!holds) throw Error("A step exceeds what this worker was sized for. Please report this.");
}

bool AllBelow(const std::vector<int32_t>& values, int64_t limit) {
  return std::all_of(values.begin(), values.end(), [&](int32_t v) { return v >= 0 && v < limit; });
}

// Every size up to 8, and then four to each doubling, at most 32 apart.
int64_t BucketOf(int64_t rows) {
  const auto octave = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(rows)));
  return RoundUp(rows, std::clamp<int64_t>(octave / 4, 1, 32));
}

}  // namespace

InputBatch::InputBatch(const model::ModelDescription& model, const model::EngineConfig& engine)
    : engine_(engine),
      vocabulary_(model.vocabulary),
      max_rollback_(model.MaxRollback(engine)),
      shortcut_(model::Shortcut::Of(model)),
      slots_(engine.max_num_seqs) {
  rows_.reserve(engine.max_num_batched_tokens);
  next_tokens_.reserve(engine.max_num_batched_tokens);
  requests_.reserve(engine.max_num_batched_tokens);
  outputs_.reserve(engine.max_num_batched_tokens);
  masked_rows_.reserve(engine.sampled_rows());
  offsets_.reserve(engine.max_num_seqs + 1);
  drafts_.reserve(engine.max_num_seqs);
}

std::span<Draft> InputBatch::Open(const Step& step) {
  RequireOfStep(std::ssize(step.runs) <= engine_.max_num_seqs);
  drafts_.clear();
  for (const Step::Run& run : step.runs) {
    RequireOfStep(run.slot >= 0 && run.slot < engine_.max_num_seqs);
    CheckPages(run);
    if (run.max_drafts == 0) continue;
    RequireOfStep(run.max_drafts > 0 &&
                  run.max_drafts <= std::min(kMaxDrafts, engine_.speculation.max_drafts));
    RequireOfStep(run.tokens.empty() && run.sample);
    drafts_.push_back({run.slot, run.sampling, run.max_drafts});
  }
  return drafts_;
}

void InputBatch::Read(const Step& step) {
  rows_.clear();
  next_tokens_.clear();
  requests_.clear();
  masked_rows_.clear();
  outputs_.clear();
  offsets_.assign(1, 0);
  const auto shallow = [&](const Step::Run& run) {
    return shortcut_ && run.outputs() == 0 && run.silent_after >= shortcut_->reach;
  };
  for (auto draft = drafts_.begin(); const Step::Run& run : step.runs) {
    if (!shallow(run)) Add(run, run.max_drafts > 0 ? draft++->most : 0);
  }
  deep_rows_ = std::ssize(rows_);
  for (const Step::Run& run : step.runs) {
    if (shallow(run)) Add(run, 0);
  }
  offsets_.resize(engine_.max_num_seqs + 1, static_cast<int32_t>(rows_.size()));
}

void InputBatch::PadToBucket() {
  if (requests_.size() != rows_.size()) return;
  const int64_t size = std::min(BucketOf(deep_rows_), engine_.max_num_batched_tokens);
  for (int32_t position = 0; deep_rows_ < size; ++deep_rows_, ++position) {
    next_tokens_.push_back(kernels::NextTokens::Sampled(static_cast<int32_t>(requests_.size())));
    requests_.push_back({.row = static_cast<int32_t>(deep_rows_), .sampling = {.temperature = 0}});
    rows_.push_back({kernels::TokenRow::kNoSlot, kernels::TokenRow::kIdle, position});
  }
}

void InputBatch::CheckPages(const Step::Run& run) const {
  for (const std::vector<int32_t>* pages : {&run.restore, &run.save}) {
    RequireOfStep(pages->empty() || std::ssize(*pages) == engine_.snapshot_pages);
    RequireOfStep(AllBelow(*pages, engine_.cache_pages));
  }
  RequireOfStep(run.first_page >= 0 &&
                run.first_page + std::ssize(run.pages) <= engine_.pages_per_sequence());
  RequireOfStep(AllBelow(run.pages, engine_.cache_pages));
}

void InputBatch::Check(const Step::Run& run, int64_t position, int64_t rows) const {
  RequireOfStep(std::ssize(rows_) + rows <= engine_.max_num_batched_tokens);
  RequireOfStep(run.position >= 0 && position + rows <= engine_.max_model_len);
  RequireOfStep(run.top_logprobs >= 0 && run.top_logprobs <= kMaxTopLogprobs);
  // `furthest` may count the rejected drafts of two passes, which the device never held at once.
  const Slot& slot = slots_[run.slot];
  RequireOfStep(!max_rollback_ || position == 0 || position == slot.length ||
                !run.restore.empty() || position >= slot.furthest - *max_rollback_);
  RequireOfStep(run.outputs() <= run.rows());
  RequireOfStep(AllBelow(run.tokens, vocabulary_) && AllBelow(run.targets, vocabulary_));
  RequireOfStep(run.next_token >= 0 && run.next_token < vocabulary_);
}

void InputBatch::Add(const Step::Run& run, int32_t drafts) {
  using kernels::TokenRow;
  Slot& slot = slots_[run.slot];
  const bool continues = run.tokens.empty();
  const int64_t position = continues ? slot.length : run.position;
  const int64_t rows = run.rows() + drafts;
  Check(run, position, rows);
  slot.length = position + rows;
  slot.furthest = std::max(position == 0 || !run.restore.empty() ? 0 : slot.furthest, slot.length);

  for (int32_t i = 0; i < rows; ++i) {
    const auto row = static_cast<int32_t>(rows_.size());
    rows_.push_back(continues ? TokenRow{run.slot, TokenRow::kContinue, TokenRow::Ahead(i)}
                              : TokenRow{run.slot, run.tokens[i], run.position + i});
    next_tokens_.push_back(i + 1 < std::ssize(run.tokens) ? run.tokens[i + 1] : run.next_token);
    if (i < std::ssize(run.targets)) {
      requests_.push_back({row, run.targets[i], {}, run.top_logprobs});
      outputs_.push_back({run.slot, run.top_logprobs});
    }
    if (!run.sample || i < run.rows() - 1) continue;
    const int32_t draft = continues ? i : 0;
    next_tokens_.back() = kernels::NextTokens::Sampled(static_cast<int32_t>(requests_.size()));
    requests_.push_back({row, kernels::LogitRequest::kSample, run.sampling, run.top_logprobs, draft,
                         run.save.empty() ? 0 : run.save_at});
    if (run.constrained) {
      requests_.back().mask = static_cast<int32_t>(masked_rows_.size());
      masked_rows_.push_back(row);
    }
    outputs_.push_back({run.slot, run.top_logprobs, run.max_drafts > 0 && draft == 0, draft > 0});
  }
  offsets_.push_back(static_cast<int32_t>(rows_.size()));
}

}  // namespace ringlet::worker
