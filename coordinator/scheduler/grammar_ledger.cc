#include "coordinator/scheduler/grammar_ledger.h"

#include <algorithm>

namespace ringlet::coordinator {

void GrammarLedger::Order(std::span<const Grammar* const> wanted, Step& step) {
  const Grammar* missing = nullptr;
  for (const Grammar* grammar : wanted) {
    const auto found = entries_.find(grammar->id);
    if (found != entries_.end()) found->second.last_wanted = step.number;
    if (found == entries_.end() && missing == nullptr) missing = grammar;
  }
  if (missing == nullptr) return;

  std::multimap<uint64_t, uint64_t> spare;
  int64_t needed = bytes_;
  for (const auto& [id, entry] : entries_) {
    const bool is_wanted = std::ranges::count(wanted, id, &Grammar::id) > 0;
    if (is_wanted || entry.load > compiled_) continue;
    spare.emplace(entry.last_wanted, id);
    needed -= entry.bytes;
  }
  const int64_t bytes = std::max(missing->bytes, kLeastBytes);
  if (needed + bytes > kMaxBytes) return;
  for (auto oldest = spare.begin(); bytes_ + bytes > kMaxBytes; ++oldest) {
    bytes_ -= entries_.extract(oldest->second).mapped().bytes;
    step.unload.push_back(oldest->second);
  }
  entries_[missing->id] = {++loads_, bytes, step.number};
  bytes_ += bytes;
  step.load = *missing;
}

bool GrammarLedger::IsReady(const Grammar& grammar) const {
  const auto found = entries_.find(grammar.id);
  return found != entries_.end() && found->second.load <= compiled_;
}

}  // namespace ringlet::coordinator
