#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace ringlet::text {

// What a grammar cannot be made to enforce. The message goes after the name of a field.
class Unenforceable : public InputError {
 public:
  using InputError::InputError;
};

// An expression of EBNF, which may have alternatives. An empty one matches nothing at all.
using Expr = std::string;
inline const Expr kEpsilon = R"("")";

// `text` is UTF-8.
Expr Literal(std::string_view text);
Expr AnyOf(const std::vector<Expr>& alternatives);
// No element may have alternatives: make a rule of one that does.
Expr Sequence(const std::vector<Expr>& elements);
// Any bytes in which none of `markers` occurs, and no control token.
Expr FreeText(const std::vector<std::string>& markers);

// Collects the rules of a grammar.
//
// XGrammar works out at compile time which tokens stay within a rule, and tries the others at every
// step. So text is written right-linearly, each character followed by the rule for all the rest. A
// mask inside a string then takes 30 microseconds, where `(a | b)*` would take 50 ms.
class Ebnf {
 public:
  static constexpr size_t kMaxRules = 50'000;
  static constexpr size_t kMaxBytes = 2 << 20;

  // These throw Unenforceable past those limits.

  // The name of a rule for `body`. Equal bodies share one.
  Expr Rule(const Expr& body);
  // For a rule that refers to itself. One that is never defined must never be referred to.
  Expr Declare();
  void Define(const Expr& name, const Expr& body, std::string_view attributes = "");

  std::string Finish(const Expr& root) && { return "root ::= " + root + "\n" + text_; }

 private:
  std::string text_;
  size_t rules_ = 0;
  std::map<Expr, Expr> names_;
};

}  // namespace ringlet::text
