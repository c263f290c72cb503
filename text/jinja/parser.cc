#include "text/jinja/parser.h"

#include <utility>

#include "text/jinja/expression_parser.h"
#include "text/jinja/text.h"

namespace ringlet::text::jinja {
namespace {

using enum Statement::Type;

class Parser {
 public:
  Parser(std::span<const Token> tokens, int& line) : in_(tokens, line) {}

  // Stops at the name of one of the tags `endings`, or at the end if there are none.
  Block ParseUntil(std::string_view endings) {
    const Descent descent = in_.Nest();
    Block block;
    while (in_.Peek().type != Token::Type::kEnd) {
      Statement statement{kOutput, in_.Peek().line};
      if (in_.Skip("{%")) {
        if (in_.At(endings)) return block;
        ParseTag(statement);
        in_.Expect("%}");
      } else if (in_.Skip("{{")) {
        statement.expressions.push_back(in_.ParseTuple());
        in_.Expect("}}");
      } else {
        statement.expressions.push_back(
            {Expression::Type::kLiteral, statement.line, Value::Constant(in_.Take().text)});
      }
      block.statements.push_back(std::move(statement));
    }
    if (!endings.empty()) {
      in_.FailExpected(fmt::format("'{}'", endings.substr(endings.rfind(' ') + 1)));
    }
    return block;
  }

 private:
  void ParseTag(Statement& statement) {
    if (in_.Skip("if")) {
      ParseIf(statement);
    } else if (in_.Skip("for")) {
      ParseFor(statement);
    } else if (in_.Skip("set")) {
      ParseSet(statement);
    } else if (in_.Skip("macro")) {
      ParseMacro(statement);
    } else if (in_.Skip("filter")) {
      statement.expressions.push_back(ParseFilters(in_.ParseFilter(Body())));
      ParseBody(statement, "endfilter", in_loop_);
    } else if (in_.Skip("generation")) {
      statement.expressions.push_back(Body());
      ParseBody(statement, "endgeneration", /*in_loop=*/false);
    } else if (in_.At("break continue")) {
      if (!in_loop_) throw InputError("'{}' is outside a loop", in_.Peek().text);
      statement.type = in_.Take().text == "break" ? kBreak : kContinue;
    } else {
      throw InputError("the tag '{}' is misplaced or not supported", Excerpt(in_.Peek().text));
    }
  }

  // Closes the current tag and adds a block. Returns which of `endings` follows it.
  std::string_view ParseBody(Statement& statement, std::string_view endings, bool in_loop) {
    in_.Skip(":");
    in_.Expect("%}");
    const bool outer = std::exchange(in_loop_, in_loop);
    statement.blocks.push_back(ParseUntil(endings));
    in_loop_ = outer;
    return in_.Take().text;
  }

  void ParseIf(Statement& statement) {
    statement.type = kIf;
    std::string_view ending = "elif";
    while (ending == "elif") {
      statement.expressions.push_back(in_.ParseTupleWithoutChoice());
      ending = ParseBody(statement, "elif else endif", in_loop_);
    }
    if (ending == "else") ParseBody(statement, "endif", in_loop_);
  }

  void ParseFor(Statement& statement) {
    statement.type = kFor;
    statement.expressions.push_back(in_.ParseTarget());
    in_.Expect("in");
    statement.expressions.push_back(in_.ParseTupleWithoutChoice());
    if (in_.Skip("if")) statement.expressions.push_back(in_.Parse());
    if (in_.At("recursive")) throw InputError("recursive loops are not supported");
    if (ParseBody(statement, "else endfor", /*in_loop=*/true) == "else") {
      ParseBody(statement, "endfor", in_loop_);
    }
  }

  void ParseSet(Statement& statement) {
    statement.type = kSet;
    Expression target = in_.ParseTarget();
    if (target.type == Expression::Type::kVariable && in_.Skip(".")) {
      target = Expression{Expression::Type::kAttribute, target.line, in_.ExpectName(), {target}};
    }
    statement.expressions.push_back(std::move(target));
    if (in_.Skip("=")) {
      statement.expressions.push_back(in_.ParseTuple());
    } else {
      statement.expressions.push_back(ParseFilters(Body()));
      ParseBody(statement, "endset", in_loop_);
    }
  }

  void ParseMacro(Statement& statement) {
    statement.type = kMacro;
    statement.expressions.push_back(
        {Expression::Type::kVariable, statement.line, in_.ExpectName()});
    in_.Expect("(");
    while (!in_.Skip(")")) {
      Parameter parameter{in_.ExpectName()};
      if (in_.Skip("=")) parameter.otherwise = in_.Parse();
      statement.parameters.push_back(std::move(parameter));
      if (!in_.At(")")) in_.Expect(",");
    }
    ParseBody(statement, "endmacro", /*in_loop=*/false);
  }

  Expression Body() const { return {Expression::Type::kBody, in_.Peek().line}; }

  Expression ParseFilters(Expression subject) {
    while (in_.Skip("|")) subject = in_.ParseFilter(std::move(subject));
    return subject;
  }

  ExpressionParser in_;
  bool in_loop_ = false;
};

}  // namespace

Block ParseTemplate(std::string_view source, int& line) {
  const std::vector<Token> tokens = Tokenize(source, line);
  return Parser(tokens, line).ParseUntil("");
}

}  // namespace ringlet::text::jinja
