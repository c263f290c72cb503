#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/jinja/value.h"

namespace ringlet::text::jinja {

struct Expression {
  // Each comment lists the operands.
  enum class Type {
    kLiteral,
    kVariable,
    kBody,  // Stands for the text of the enclosing `set` or `filter` block.
    kList,
    kTuple,
    kDict,       // Keys and values in turn.
    kAttribute,  // The subject.
    kItem,       // The subject and the key.
    kSlice,      // The subject, start, stop and step.
    kCall,       // The callee, then the arguments.
    kFilter,     // The subject, then the arguments.
    kTest,       // The same.
    kNot,
    kSign,
    kChoice,  // `a if b else c`: a, b and perhaps c.
    // Runs of two or more operands of one precedence. They are flat, so length adds no depth.
    kLogic,
    kComparison,
    kArithmetic,
    kConcatenation,
  };

  Type type;
  int line;
  Value value;  // The literal, the sign, or the name of the variable, attribute, filter or test.
  std::vector<Expression> operands;
  // The operators of a run, or the names of the last arguments.
  std::vector<Value> words;
  int height = 0;  // Bounded, and with it every recursion over the tree.
};

struct Statement;

struct Block {
  std::vector<Statement> statements;
  // Of a block with its own scope: variables that start undefined in it. See scoping.h.
  std::vector<Value> hidden;
};

struct Parameter {
  Value name;
  std::optional<Expression> otherwise;
};

struct Statement {
  // Each comment lists the expressions, then the blocks. A target is a variable, a tuple of targets
  // or, in `set`, an attribute of a namespace.
  enum class Type {
    kOutput,  // A value; a body if it is `filter` or `generation`.
    kSet,     // The target and a value; perhaps a body.
    kIf,      // The conditions; a block for each, and perhaps one for `else`.
    kFor,     // The target, the items and perhaps a condition; the body and perhaps `else`.
    kMacro,   // The name, as a target; the body.
    kBreak,
    kContinue,
  };

  Type type;
  int line;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  std::vector<Parameter> parameters;  // Of a macro.
};

}  // namespace ringlet::text::jinja
