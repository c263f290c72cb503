#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Constrained decoding, as the coordinator asks it of the workers.
namespace ringlet::inline core {

// A reply must match `lead`, and then one of `answers`. Each is in XGrammar's EBNF, or in Lark.
struct GrammarSource {
  std::string lead;  // May be empty.
  std::vector<std::string> answers;

  auto operator<=>(const GrammarSource&) const = default;
};

// One that is known to compile within the limits.
struct Grammar {
  uint64_t id = 0;
  GrammarSource source;
  int64_t bytes = 0;  // An estimate of its size once it is compiled.
};

// After `tokens` of a reply, reasoning that is still open is closed.
struct ThinkingBudget {
  int32_t tokens = 0;
  std::vector<int32_t> open_tag;  // Empty if the prompt has opened the reasoning.
  std::vector<int32_t> close_tag;
};

// All that a worker needs to start, or resume, masking one sequence's logits.
struct Constraint {
  std::optional<uint64_t> grammar;
  std::optional<ThinkingBudget> budget;
  std::vector<int32_t> stop_tokens;  // A grammar allows them only where it may end.
  int32_t prompt_length = 0;
  std::vector<int32_t> output;  // So far.
};

}  // namespace ringlet::inline core
