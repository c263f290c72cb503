#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/extent.h"
#include "text/grammar/compiler.h"

namespace ringlet::worker {

// Where one sequence stands in its constraint. It follows from the output alone, so drafts,
// preemption and recovery leave no trace in it.
class ConstraintState {
 public:
  // `tokens` must outlive it. `grammar` is null if the constraint names none.
  ConstraintState(Constraint constraint, std::shared_ptr<const text::CompiledGrammar> grammar,
                  const text::TokenTable& tokens);

  // The sequence has `token` at `position`, and nothing after it.
  void Put(int32_t token, int64_t position);
  // Writes LogitShard::masks' row for the next token. `share` begins at a multiple of 32.
  void Mask(Extent<Vocabulary> share, std::span<uint32_t> mask);

  const std::optional<uint64_t>& grammar() const { return constraint_.grammar; }

 private:
  void Truncate(int64_t length);
  void Append(int32_t token);
  bool Stops(int32_t token) const;
  std::string Spelling(std::span<const int32_t> tokens) const;
  // The next of the reasoning's closing tag, once the budget is spent.
  std::optional<int32_t> Forced() const;

  static constexpr int64_t kNever = INT64_MAX;

  Constraint constraint_;
  const text::TokenTable& tokens_;
  std::vector<int32_t> output_;
  std::optional<text::GrammarMatcher> matcher_;
  int64_t matched_ = 0;  // The matcher has accepted so many, and refused any next one.

  // These are only for a budget.
  std::string open_tag_, close_tag_;
  std::string text_;
  int64_t opened_at_ = kNever;  // The output's length after that tag, as is the next.
  int64_t closed_at_ = kNever;
};

}  // namespace ringlet::worker
