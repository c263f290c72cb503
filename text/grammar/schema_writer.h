#pragma once

#include <functional>
#include <map>

#include "text/grammar/ebnf.h"
#include "text/grammar/schema_parts.h"

namespace ringlet::text {

// A call's arguments, in a syntax that gives each a pair of tags, and writes strings bare.
struct TaggedArguments {
  // `type` is a JSON type's name, or is empty for any other than "string" unless `names_types`.
  std::function<Expr(const std::string& name, std::string_view type)> open;
  Expr close;
  std::vector<std::string> value_ends;  // Ordinary text at which the reader would end a value.
  // Whether the reader would take this bare string for a value of another type. May be empty.
  std::function<bool(const std::string& name, const std::string& text)> misreads;
  bool names_types = false;
};

// Turns JSON schemas into rules. Whatever these match is valid, but they do not match all that is:
// properties come in the schema's order, and unnamed ones only where the schema asks for them.
//
// XGrammar's own converter lets invalid JSON through: quotes under some patterns, and tabs under
// maxLength. It also ignores the siblings of $ref and anyOf.
class SchemaWriter {
 public:
  using Json = nlohmann::ordered_json;

  explicit SchemaWriter(Ebnf& ebnf, bool compact = false);

  // These throw Unenforceable. Unless `strict`, what cannot be enforced is left unchecked instead.
  // The schema must outlive the writer.
  Expr Value(const Json& schema);
  // A tool's, which are a JSON object if there are no `tags`.
  Expr Arguments(const Json& schema, bool strict, const TaggedArguments* tags);

 private:
  struct Known {
    Expr name;  // Empty once no value is known to fit.
    bool referred_to = false;
  };
  // What surrounds an object's members.
  struct Layout {
    Expr open, comma, close;
    std::function<Expr(const std::string& name, const SchemaParts& value)> member;
  };

  Expr Write(const SchemaParts& schema);
  // For one of its Alternatives: the values of the JSON types that are `wanted`.
  Expr WriteLeaf(const SchemaParts& schema, const std::function<bool(std::string_view)>& wanted);
  Expr WriteString(const SchemaParts& schema);
  Expr WriteArray(const SchemaParts& schema);
  Expr WriteObject(const SchemaParts& schema, bool may_be_open);
  // `other` is a member with any other name, or empty.
  Expr WriteMembers(const SchemaParts& schema, const Layout& layout, const Expr& other);
  Expr WriteOtherKey(const std::vector<std::u32string>& names, size_t depth);
  Expr WriteTagged(const std::string& name, const SchemaParts& value, const TaggedArguments& tags);
  Expr WriteBareString(const SchemaParts& schema, const TaggedArguments& tags);
  // What `write` gives or, if that cannot be enforced and need not be, what `otherwise` does.
  Expr Leniently(const std::function<Expr()>& write, const std::function<Expr()>& otherwise);

  Ebnf& ebnf_;
  Expr space_, comma_, colon_;
  TimePoint began_ = Clock::now();
  bool strict_ = true;
  int depth_ = 0;
  std::map<SchemaParts, Known> known_;
  Expr any_string_;  // After its opening quote.
};

}  // namespace ringlet::text
