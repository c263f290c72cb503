#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace ringlet::text::jinja {

// A position in the tokens, and Jinja's grammar of expressions from there.
class ExpressionParser {
 public:
  // `tokens` ends with kEnd. Keeps `line` at that of the next token.
  ExpressionParser(std::span<const Token> tokens, int& line);

  const Token& Peek(size_t offset = 0) const;
  const Token& Take();
  // Whether a token is one of the space-separated names and symbols `words`.
  bool At(std::string_view words, size_t offset = 0) const;
  bool Skip(std::string_view word);
  void Expect(std::string_view word);
  Value ExpectName();
  [[noreturn]] void FailExpected(std::string_view what) const;
  // Counts a level of nesting while the result lives.
  Descent Nest() { return {depth_, kMaxNesting, "levels of nesting"}; }

  Expression Parse();
  // These also take a tuple without brackets. The second leaves an `if` to the caller.
  Expression ParseTuple() { return ParseTupleOf(&ExpressionParser::Parse); }
  Expression ParseTupleWithoutChoice() { return ParseTupleOf(&ExpressionParser::ParseOr); }
  Expression ParseTarget();
  // The filter that is named next, applied to `subject`.
  Expression ParseFilter(Expression subject);

 private:
  using Rule = Expression (ExpressionParser::*)();

  Expression ParseTupleOf(Rule item);
  Expression ParseRun(Expression::Type type, std::string_view operators, Rule operand);
  Expression ParseOr();
  Expression ParseAnd();
  Expression ParseNot();
  Expression ParseSum();
  Expression ParseConcatenation();
  Expression ParseProduct();
  Expression ParsePower();
  Expression ParseFiltered();
  Expression ParseSigned();
  Expression ParsePrimary();
  Expression ParseCollection(Expression::Type type, std::string_view closing);
  Expression ParsePostfix(Expression subject);
  Expression ParseSubscript(Expression subject);
  Expression ParseTest(Expression subject);
  void ParseArguments(Expression& call);

  // A node on the current line.
  Expression Make(Expression::Type type, Value value = {}) const;
  Expression Wrap(Expression::Type type, Expression operand, Value value = {}) const;

  std::span<const Token> rest_;
  int& line_;
  int depth_ = 0;
};

}  // namespace ringlet::text::jinja
