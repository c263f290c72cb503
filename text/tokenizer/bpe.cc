#include "text/tokenizer/bpe.h"

#include <functional>
#include <optional>
#include <queue>
#include <tuple>
#include <utility>

#include "text/tokenizer/byte_alphabet.h"

namespace ringlet::text {
namespace {

constexpr int32_t kNone = -1;

uint64_t PairKey(int32_t left, int32_t right) {
  return (static_cast<uint64_t>(left) << 32) | static_cast<uint32_t>(right);
}

// A node of a linked list. A symbol that its left neighbour has absorbed has no id.
struct Symbol {
  int32_t id, previous, next;
};

// A merge that was possible when queued. It is stale if either symbol has changed since.
struct Candidate {
  int32_t rank, position, left, right, merged;

  bool operator>(const Candidate& other) const {
    return std::tie(rank, position) > std::tie(other.rank, other.position);
  }
};

}  // namespace

Bpe::Bpe(const TokenizerDefinition& definition) : rule_of_pair_(definition.merges.size()) {
  id_of_byte_.fill(kNone);
  if (definition.ignore_merges) id_of_piece_.reserve(definition.spellings.size());
  for (int32_t id = 0; id < std::ssize(definition.spellings); ++id) {
    std::optional<std::string> bytes = SpelledBytes(definition.spellings[id]);
    if (!bytes) continue;
    if (bytes->size() == 1) id_of_byte_[static_cast<uint8_t>(bytes->front())] = id;
    if (definition.ignore_merges) id_of_piece_.emplace(std::move(*bytes), id);
  }
  int32_t rank = 0;
  for (const Merge& merge : definition.merges) {
    // A pair listed twice takes its later rank, as in Hugging Face.
    rule_of_pair_[PairKey(merge.left, merge.right)] = {
        definition.ranks_by_result ? merge.merged : rank++, merge.merged};
  }
}

const Bpe::Rule* Bpe::FindRule(int32_t left, int32_t right) const {
  const auto found = rule_of_pair_.find(PairKey(left, right));
  return found == rule_of_pair_.end() ? nullptr : &found->second;
}

void Bpe::Append(std::string_view piece, std::vector<int32_t>& ids) const {
  if (!id_of_piece_.empty()) {
    if (const auto whole = id_of_piece_.find(std::string(piece)); whole != id_of_piece_.end()) {
      ids.push_back(whole->second);
      return;
    }
  }

  std::vector<Symbol> symbols;
  symbols.reserve(piece.size());
  for (const char byte : piece) {
    const int32_t id = id_of_byte_[static_cast<uint8_t>(byte)];
    const auto position = static_cast<int32_t>(symbols.size());
    if (id != kNone) symbols.push_back({id, position == 0 ? kNone : position - 1, position + 1});
  }
  if (symbols.empty()) return;
  symbols.back().next = kNone;

  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  const auto offer = [&](int32_t position) {
    if (position == kNone || symbols[position].next == kNone) return;
    const int32_t left = symbols[position].id;
    const int32_t right = symbols[symbols[position].next].id;
    if (const Rule* rule = FindRule(left, right)) {
      queue.push({rule->rank, position, left, right, rule->merged});
    }
  };
  for (int32_t position = 0; position < std::ssize(symbols); ++position) offer(position);

  while (!queue.empty()) {
    const Candidate best = queue.top();
    queue.pop();
    Symbol& left = symbols[best.position];
    // A symbol's id changes whenever its `next` does, so the same id means that `next` exists.
    if (left.id != best.left || symbols[left.next].id != best.right) continue;
    Symbol& right = symbols[left.next];
    left.id = best.merged;
    left.next = right.next;
    right.id = kNone;
    if (left.next != kNone) symbols[left.next].previous = best.position;
    offer(left.previous);
    offer(best.position);
  }
  for (const Symbol& symbol : symbols) {
    if (symbol.id != kNone) ids.push_back(symbol.id);
  }
}

}  // namespace ringlet::text
