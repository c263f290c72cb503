#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/definition.h"

namespace ringlet::text {

// Turns one piece of text into ids by merging neighbours: lowest rank first, then leftmost.
class Bpe {
 public:
  explicit Bpe(const TokenizerDefinition& definition);

  // Takes O(n log n) for a piece of n < 2^31 bytes. A byte that has no token is dropped.
  void Append(std::string_view piece, std::vector<int32_t>& ids) const;

 private:
  struct Rule {
    int32_t rank, merged;
  };
  const Rule* FindRule(int32_t left, int32_t right) const;

  std::array<int32_t, 256> id_of_byte_;
  std::unordered_map<uint64_t, Rule> rule_of_pair_;
  std::unordered_map<std::string, int32_t> id_of_piece_;  // Filled only under ignore_merges.
};

}  // namespace ringlet::text
