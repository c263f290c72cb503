#include "coordinator/server/frontend/grammar_cache.h"

#include <algorithm>

#include "core/field_error.h"

namespace ringlet::coordinator {

int64_t BytesOf(const GrammarSource& source) {
  int64_t bytes = std::ssize(source.lead);
  for (const std::string& answer : source.answers) bytes += std::ssize(answer);
  return bytes;
}

std::shared_ptr<const Grammar> GrammarCache::Find(const GrammarSource& source) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(grammars_, source, &Grammar::source);
  if (found == grammars_.end()) return nullptr;
  grammars_.splice(grammars_.begin(), grammars_, found);
  return *found;
}

std::shared_ptr<const Grammar> GrammarCache::Admit(const GrammarSource& source,
                                                   const std::string& field) {
  if (auto known = Find(source)) return known;
  if (!trial_) trial_.emplace(std::make_shared<text::TokenTable>(tokens_));
  int64_t bytes = 0;
  try {
    bytes = trial_->Run(source);
  } catch (const InputError& error) {
    throw FieldError(field, "{}", error.what());
  }
  const std::lock_guard lock(mutex_);
  source_bytes_ += BytesOf(source);
  while (!grammars_.empty() &&
         (grammars_.size() == kMaxGrammars || source_bytes_ > kMaxSourceBytes)) {
    source_bytes_ -= BytesOf(grammars_.back()->source);
    grammars_.pop_back();
  }
  return grammars_.emplace_front(std::make_shared<Grammar>(Grammar{++last_id_, source, bytes}));
}

}  // namespace ringlet::coordinator
