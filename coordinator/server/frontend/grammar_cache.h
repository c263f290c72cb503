#pragma once

#include <list>
#include <mutex>

#include "text/grammar/trial.h"

namespace ringlet::coordinator {

// The grammars that have passed their trial, with the ids by which workers keep them compiled. Any
// thread may use it.
class GrammarCache {
 public:
  static constexpr size_t kMaxGrammars = 256;
  static constexpr int64_t kMaxSourceBytes = 16 * kMiB;

  // `tokens` must outlive it.
  explicit GrammarCache(const text::TokenTable& tokens) : tokens_(tokens) {}

  // Null if it has yet to be tried.
  std::shared_ptr<const Grammar> Find(const GrammarSource& source);
  // Tries it unless that has been done, which may take seconds. One thread at a time may call it.
  // Throws FieldError for `field`.
  std::shared_ptr<const Grammar> Admit(const GrammarSource& source, const std::string& field);

 private:
  const text::TokenTable& tokens_;
  std::optional<text::GrammarTrial> trial_;  // From the first grammar on.
  uint64_t last_id_ = 0;

  std::mutex mutex_;
  std::list<std::shared_ptr<const Grammar>> grammars_;  // The last used first.
  int64_t source_bytes_ = 0;
};

int64_t BytesOf(const GrammarSource& source);

}  // namespace ringlet::coordinator
