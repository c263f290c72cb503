#include "text/grammar/ebnf.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "core/units.h"
#include "text/grammar/token_table.h"

namespace ringlet::text {
namespace {

[[noreturn]] void FailTooLarge() {
  throw Unenforceable("makes a grammar of more than {} rules or {}. Simplify it.", Ebnf::kMaxRules,
                      FormatBytes(Ebnf::kMaxBytes));
}

}  // namespace

Expr Literal(std::string_view text) {
  Expr literal = "\"";
  for (const char byte : text) {
    const bool plain = static_cast<uint8_t>(byte) >= ' ' && byte != '"' && byte != '\\';
    literal += plain ? std::string{byte} : fmt::format("\\u{:04x}", static_cast<int>(byte));
  }
  return literal + '"';
}

Expr AnyOf(const std::vector<Expr>& alternatives) {
  Expr any;
  for (const Expr& each : alternatives) {
    if (!each.empty()) any += (any.empty() ? "" : " | ") + each;
  }
  return any;
}

Expr Sequence(const std::vector<Expr>& elements) {
  if (std::ranges::any_of(elements, &Expr::empty)) return {};
  return elements.empty() ? kEpsilon : fmt::format("{}", fmt::join(elements, " "));
}

Expr FreeText(const std::vector<std::string>& markers) {
  Expr excluded = Literal(TokenTable::kControl.substr(1));
  for (const std::string& marker : markers) excluded += ", " + Literal(marker);
  return fmt::format("TagDispatch(loop_after_dispatch=false, excludes=({}))", excluded);
}

Expr Ebnf::Rule(const Expr& body) {
  if (body.empty()) return {};
  if (const auto known = names_.find(body); known != names_.end()) return known->second;
  Expr name = Declare();
  Define(name, body);
  return names_[body] = name;
}

Expr Ebnf::Declare() {
  if (++rules_ > kMaxRules) FailTooLarge();
  Expr name = fmt::format("r{}", rules_);
  return names_[name] = name;
}

void Ebnf::Define(const Expr& name, const Expr& body, std::string_view attributes) {
  text_ += fmt::format("{}{} ::= {}\n", name, attributes, body);
  if (text_.size() > kMaxBytes) FailTooLarge();
}

}  // namespace ringlet::text
