#include "worker/sampling/constraint_state.h"

#include <algorithm>

#include "core/error.h"
#include "text/chat/spaces.h"

namespace ringlet::worker {

ConstraintState::ConstraintState(Constraint constraint,
                                 std::shared_ptr<const text::CompiledGrammar> grammar,
                                 const text::TokenTable& tokens)
    : constraint_(std::move(constraint)), tokens_(tokens) {
  if (grammar) matcher_.emplace(std::move(grammar));
  if (constraint_.budget) {
    open_tag_ = Spelling(constraint_.budget->open_tag);
    close_tag_ = Spelling(constraint_.budget->close_tag);
    if (open_tag_.empty()) opened_at_ = 0;
  }
  for (const int32_t token : std::exchange(constraint_.output, {})) Append(token);
}

void ConstraintState::Put(int32_t token, int64_t position) {
  const int64_t index = position - constraint_.prompt_length;
  if (index > std::ssize(output_))
    throw Error("A constraint has missed a token of its sequence. Please report this.");
  Truncate(std::max<int64_t>(index, 0));
  if (index >= 0) Append(token);
}

void ConstraintState::Truncate(int64_t length) {
  for (; std::ssize(output_) > length; output_.pop_back()) {
    if (constraint_.budget) text_.resize(text_.size() - tokens_[output_.back()].size());
  }
  if (matcher_) matcher_->RollBack(matched_ - length);
  matched_ = std::min(matched_, length);
  if (opened_at_ > length) opened_at_ = kNever;
  if (closed_at_ > length) closed_at_ = kNever;
}

void ConstraintState::Append(int32_t token) {
  const std::string spelling = Spelling({&token, 1});
  if (matcher_ && matched_ == std::ssize(output_) && !Stops(token) && matcher_->Accept(token))
    ++matched_;
  output_.push_back(token);
  if (!constraint_.budget) return;
  const size_t recent = text_.size() - std::min(text_.size(), close_tag_.size());
  text_ += spelling;
  if (opened_at_ == kNever && text::TrimStart(text_).starts_with(open_tag_))
    opened_at_ = std::ssize(output_);
  if (closed_at_ == kNever && text_.find(close_tag_, recent) != std::string::npos)
    closed_at_ = std::ssize(output_);
}

bool ConstraintState::Stops(int32_t token) const {
  return std::ranges::count(constraint_.stop_tokens, token) > 0;
}

std::string ConstraintState::Spelling(std::span<const int32_t> tokens) const {
  std::string spelling;
  for (const int32_t token : tokens) {
    if (token < 0 || token >= tokens_.size())
      throw Error("A constraint has a token that the model lacks. Please report this.");
    spelling += tokens_[token];
  }
  return spelling;
}

std::optional<int32_t> ConstraintState::Forced() const {
  if (opened_at_ == kNever || closed_at_ != kNever) return std::nullopt;
  const ThinkingBudget& budget = constraint_.budget.value();
  const int64_t over = std::ssize(output_) - std::max<int64_t>(budget.tokens, opened_at_);
  if (over < 0 || over >= std::ssize(budget.close_tag)) return std::nullopt;
  return budget.close_tag[over];
}

void ConstraintState::Mask(Extent<Vocabulary> share, std::span<uint32_t> mask) {
  if (share.empty()) return;
  const auto set = [&](int32_t token, bool allowed) {
    if (!share.contains(token)) return;
    uint32_t& word = mask[(token - share.begin) / 32];
    const uint32_t bit = uint32_t{1} << token % 32;
    word = allowed ? word | bit : word & ~bit;
  };
  if (matcher_ && matched_ < std::ssize(output_)) {
    // What follows a stop is dropped. An empty mask fails the request, unless the row is a draft's.
    std::ranges::fill(mask, Stops(output_[matched_]) ? ~0U : 0);
  } else if (const std::optional<int32_t> forced = Forced()) {
    std::ranges::fill(mask, 0);
    set(*forced, true);
  } else if (matcher_) {
    std::ranges::copy(matcher_->NextTokens().subspan(share.begin / 32, mask.size()), mask.begin());
    for (const int32_t token : constraint_.stop_tokens) set(token, matcher_->complete());
  } else {
    std::ranges::fill(mask, ~0U);
  }
}

}  // namespace ringlet::worker
