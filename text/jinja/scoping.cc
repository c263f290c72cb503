#include "text/jinja/scoping.h"

#include <set>
#include <string_view>

namespace ringlet::text::jinja {
namespace {

using enum Statement::Type;

class Mentions {
 public:
  explicit Mentions(const Mentions* outer) : outer_(outer) {}

  void Analyze(Block& scope) {
    Collect(scope, &scope.hidden);
    AnalyzeInner(scope);
  }

 private:
  bool Has(std::string_view name) const {
    return names_.contains(name) || (outer_ != nullptr && outer_->Has(name));
  }

  void Add(const Expression& expression) {
    if (expression.type == Expression::Type::kVariable) names_.insert(expression.value.text());
    for (const Expression& operand : expression.operands) Add(operand);
  }

  void AddTarget(const Expression& target, std::vector<Value>* hidden) {
    if (target.type == Expression::Type::kTuple) {
      for (const Expression& part : target.operands) AddTarget(part, hidden);
      return;
    }
    if (hidden && target.type == Expression::Type::kVariable && !Has(target.value.text())) {
      hidden->push_back(target.value);
    }
    Add(target);
  }

  // Leaves out inner scopes. `hidden` is null inside an `if`.
  void Collect(const Block& block, std::vector<Value>* hidden) {
    for (const Statement& statement : block.statements) {
      if (statement.type == kFor) {
        Add(statement.expressions[1]);
      } else if (statement.type == kSet || statement.type == kMacro) {
        if (statement.blocks.empty()) Add(statement.expressions[1]);
        AddTarget(statement.expressions[0], hidden);
      } else {
        for (const Expression& expression : statement.expressions) Add(expression);
      }
      if (statement.type != kIf) continue;
      for (const Block& branch : statement.blocks) Collect(branch, nullptr);
    }
  }

  void AnalyzeInner(Block& block) const {
    for (Statement& statement : block.statements) {
      for (Block& body : statement.blocks) {
        if (statement.type == kIf) {
          AnalyzeInner(body);
          continue;
        }
        Mentions inner(this);
        if (statement.type == kFor && &body == statement.blocks.data()) {
          inner.Add(statement.expressions[0]);
        }
        for (const Parameter& parameter : statement.parameters) {
          inner.names_.insert(parameter.name.text());
          if (parameter.otherwise) inner.Add(*parameter.otherwise);
        }
        inner.Analyze(body);
      }
    }
  }

  const Mentions* outer_;
  std::set<std::string_view> names_;
};

}  // namespace

void FindHiddenVariables(Block& root) { Mentions(nullptr).Analyze(root); }

}  // namespace ringlet::text::jinja
