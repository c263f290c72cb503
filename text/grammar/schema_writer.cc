#include "text/grammar/schema_writer.h"

#include <algorithm>
#include <memory>
#include <ranges>

#include "text/chat/members.h"
#include "text/grammar/scalar_patterns.h"
#include "text/jinja/python_json.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

constexpr int kMaxSchemaDepth = 96;
constexpr size_t kMaxNameBesideOthers = 128;

const Expr kQuote = Literal("\"");
const TextEncoding kJsonText{.json_escapes = true};

bool LimitsObjects(const SchemaParts& schema) {
  return schema.Has("properties") || schema.Has("required") || schema.Has("additionalProperties");
}

bool LimitsArrays(const SchemaParts& schema) {
  return schema.Has("items") || schema.Has("prefixItems");
}

// A schema with `properties` and no `type` is valid for a number too, but that is never meant.
bool Means(const SchemaParts& schema, std::string_view type) {
  if (schema.Has("type")) return schema.Allows(type);
  if (LimitsObjects(schema)) return type == "object";
  if (LimitsArrays(schema)) return type == "array";
  if (LimitsNumbers(schema)) return type == "integer";
  return type == "string" || !LimitsStrings(schema);
}

Expr Repeated(const Expr& rule, int64_t least, int64_t most) {
  if (rule.empty() || most == 0) return least > 0 ? "" : kEpsilon;
  return fmt::format("{}{{{},{}}}", rule, least,
                     most >= Pattern::kUnbounded ? "" : std::to_string(most));
}

int64_t LessBy(int64_t most, int64_t count) {
  return most == Pattern::kUnbounded ? most : most - count;
}

std::u32string CharactersOf(std::string_view text) {
  std::u32string characters;
  for (Utf8Unit unit{}; !text.empty(); text.remove_prefix(unit.size)) {
    unit = FirstUtf8Unit(text);
    characters += unit.code_point;
  }
  return characters;
}

}  // namespace

// White space is bounded, or a weak model may write nothing else.
SchemaWriter::SchemaWriter(Ebnf& ebnf, bool compact)
    : ebnf_(ebnf),
      space_(compact ? kEpsilon : ebnf.Rule(R"("" | " " | "\n" [ \t]{0,24})")),
      comma_(compact ? Literal(", ") : Sequence({Literal(","), space_})),
      colon_(compact ? Literal(": ") : R"(":" " "?)"),
      any_string_(WritePattern(ebnf, Pattern::AnyText(), kJsonText, kQuote)) {}

Expr SchemaWriter::Value(const Json& schema) {
  Expr value = Write(SchemaParts(schema, began_).With(schema));
  if (value.empty()) throw Unenforceable("allows no value. Correct it.");
  return value;
}

Expr SchemaWriter::Arguments(const Json& schema, bool strict, const TaggedArguments* tags) {
  strict_ = strict;
  known_.clear();
  const auto write = [&](const SchemaParts& parts) {
    std::vector<Expr> objects;
    for (const SchemaParts& each : parts.Alternatives()) {
      if (!each.Allows("object")) continue;
      if (strict_) each.CheckKeywords();
      if (each.Values()) RefuseKeyword("enum", "cannot be enforced on all arguments at once");
      const Layout layout{kEpsilon, kEpsilon, kEpsilon, [&](const auto& name, const auto& value) {
                            return WriteTagged(name, value, *tags);
                          }};
      objects.push_back(tags != nullptr ? WriteMembers(each, layout, {})
                                        : WriteObject(each, !LimitsObjects(each)));
    }
    if (AnyOf(objects).empty())
      throw Unenforceable("allows no arguments that this model can write. Correct it.");
    return ebnf_.Rule(AnyOf(objects));
  };
  const SchemaParts none(schema, began_);
  return Leniently([&] { return write(none.With(schema)); }, [&] { return write(none); });
}

Expr SchemaWriter::Leniently(const std::function<Expr()>& write,
                             const std::function<Expr()>& otherwise) {
  try {
    return write();
  } catch (const Unenforceable&) {
    if (strict_) throw;
  }
  return otherwise();
}

Expr SchemaWriter::Write(const SchemaParts& schema) {
  const auto [entry, is_new] = known_.try_emplace(schema);
  Known& known = entry->second;
  known.referred_to = !is_new;
  if (!is_new) return known.name;
  known.name = ebnf_.Declare();
  const auto write = [&] {
    const std::unique_ptr<int, void (*)(int*)> level(&++depth_, [](int* depth) { --*depth; });
    if (depth_ > kMaxSchemaDepth && schema.size() > 0)
      throw Unenforceable("nests deeper than {} levels. Flatten it.", kMaxSchemaDepth);
    std::vector<Expr> leaves;
    for (const SchemaParts& each : schema.Alternatives())
      leaves.push_back(WriteLeaf(each, [](std::string_view) { return true; }));
    Expr any = AnyOf(leaves);
    if (any.empty() && known.referred_to) RefuseKeyword("$ref", "points to what allows no value");
    return any;
  };
  const Expr body = Leniently(write, [&] { return Write(schema.Fresh()); });
  body.empty() ? known.name.clear() : ebnf_.Define(known.name, body);
  return known.name;
}

Expr SchemaWriter::WriteLeaf(const SchemaParts& schema,
                             const std::function<bool(std::string_view)>& wanted) {
  if (strict_) schema.CheckKeywords();
  std::vector<Expr> kinds;
  if (const auto values = schema.Values()) {
    for (const Json& value : *values) {
      if (wanted(value.type_name())) kinds.push_back(Literal(PythonJson(value)));
    }
    return AnyOf(kinds);
  }
  const auto has = [&](std::string_view type) { return wanted(type) && Means(schema, type); };
  if (has("null")) kinds.emplace_back(R"("null")");
  if (has("boolean")) kinds.emplace_back(R"("true" | "false")");
  if (wanted("number") && Means(schema, "integer")) {
    const auto write = [&](const SchemaParts& limits) {
      const std::optional<Pattern> number = NumberPattern(limits);
      return number ? WritePattern(ebnf_, *number, {}, kEpsilon) : "";
    };
    kinds.push_back(
        Leniently([&] { return write(schema); }, [&] { return write(schema.Fresh()); }));
  }
  if (has("string")) kinds.push_back(WriteString(schema));
  if (has("array")) kinds.push_back(WriteArray(schema));
  if (has("object")) kinds.push_back(WriteObject(schema, schema.PropertyNames().empty()));
  return AnyOf(kinds);
}

Expr SchemaWriter::WriteString(const SchemaParts& schema) {
  const auto limited = [&] {
    const std::optional<Pattern> pattern = StringPattern(schema);
    return pattern ? WritePattern(ebnf_, *pattern, kJsonText, kQuote) : "";
  };
  return Sequence({kQuote, LimitsStrings(schema) ? Leniently(limited, [&] { return any_string_; })
                                                 : any_string_});
}

Expr SchemaWriter::WriteArray(const SchemaParts& schema) {
  const int64_t least = schema.Least("minItems"), most = schema.Most("maxItems");
  if (least > most) return {};
  // The first item has no comma, so it counts as one that is listed.
  const int64_t listed = std::min(std::max<int64_t>(schema.ListedItems(), 1), most);
  const Expr close = Sequence({space_, Literal("]")});
  const Expr later =
      most > listed ? ebnf_.Rule(Sequence({comma_, Write(schema.Item(listed))})) : "";
  Expr rest = Sequence(
      {Repeated(later, std::max<int64_t>(least - listed, 0), LessBy(most, listed)), close});
  for (int64_t i = listed - 1; i >= 0; --i) {
    const Expr more = Sequence({i == 0 ? space_ : comma_, Write(schema.Item(i)), rest});
    rest = ebnf_.Rule(AnyOf({more, i >= least ? close : ""}));
  }
  return Sequence({Literal("["), rest});
}

Expr SchemaWriter::WriteObject(const SchemaParts& schema, bool may_be_open) {
  const std::vector<std::string> names = schema.PropertyNames();
  SchemaParts keys = schema.Fresh();
  for (const Json* limit : schema.All("propertyNames", Json::value_t::object))
    keys = keys.With(*limit);
  const bool limits_keys = LimitsStrings(keys) || keys.Values() || keys.Has("anyOf") ||
                           keys.Has("oneOf") || keys.Has("not") || !keys.Allows("string");
  if (limits_keys && !names.empty() && strict_)
    RefuseKeyword("propertyNames", "cannot be enforced beside properties");

  Expr other;
  if (may_be_open || schema.Has("additionalProperties")) {
    const Expr value = Write(schema.Property(std::nullopt));
    static const Json kString = {{"type", "string"}};
    std::vector<std::u32string> taken;
    std::ranges::transform(names, std::back_inserter(taken), CharactersOf);
    if (!value.empty()) {
      const Expr key =
          names.empty() ? Write(keys.With(kString)) : Sequence({kQuote, WriteOtherKey(taken, 0)});
      other = Sequence({key, colon_, value});
    }
  }
  const auto member = [&](const std::string& name, const SchemaParts& value) {
    return Sequence({Literal(PythonJson(Json(name))), colon_, Write(value)});
  };
  return WriteMembers(
      schema, {Sequence({Literal("{"), space_}), comma_, Sequence({space_, Literal("}")}), member},
      other);
}

Expr SchemaWriter::WriteMembers(const SchemaParts& schema, const Layout& layout,
                                const Expr& other) {
  const std::vector<std::string> names = schema.PropertyNames();
  const int64_t required =
      std::ranges::count_if(names, std::bind_front(&SchemaParts::Requires, &schema));
  const int64_t least = schema.Least("minProperties"), most = schema.Most("maxProperties");
  // An answer may repeat a key, so only the first of the others is sure to count.
  if (least > std::max<int64_t>(required, 1) && strict_)
    RefuseKeyword("minProperties", "cannot be enforced above 1 and the number that are required");
  if (most < std::ssize(names) && strict_)
    RefuseKeyword("maxProperties", "cannot be enforced below the number that are named");

  // What may follow a member, and what may come first. The latter leaves out the empty object.
  const int64_t spare = std::max<int64_t>(LessBy(most, std::ssize(names)), 0);
  const Expr another = ebnf_.Rule(Sequence({layout.comma, other}));
  Expr later = ebnf_.Rule(Sequence({Repeated(another, 0, spare), layout.close}));
  Expr first =
      spare == 0 ? "" : Sequence({other, Repeated(another, 0, LessBy(spare, 1)), layout.close});
  for (const std::string& name : std::views::reverse(names)) {
    const Expr member = Sequence({layout.member(name, schema.Property(name)), later});
    const bool optional = !schema.Requires(name);
    first = ebnf_.Rule(AnyOf({member, optional ? first : ""}));
    later = ebnf_.Rule(AnyOf({Sequence({layout.comma, member}), optional ? later : ""}));
  }
  const bool may_be_empty = required == 0 && least == 0;
  return Sequence({layout.open, ebnf_.Rule(AnyOf({first, may_be_empty ? layout.close : ""}))});
}

// The rest of a key that has `depth` characters in common with each of `names`, and is none of
// them.
Expr SchemaWriter::WriteOtherKey(const std::vector<std::u32string>& names, size_t depth) {
  if (depth > kMaxNameBesideOthers) return {};
  std::map<char32_t, std::vector<std::u32string>> by_next;
  std::u32string taken;
  bool ends = false;
  for (const std::u32string& name : names) {
    ends |= name.size() == depth;
    if (name.size() == depth) continue;
    taken += name[depth];
    by_next[name[depth]].push_back(name);
  }
  const auto write = [&](const CharSet& set, const Expr& next) {
    return WritePattern(ebnf_, {Pattern::Kind::kCharacter, set}, kJsonText, next);
  };
  std::vector<Expr> ways = {ends ? "" : kQuote, write(~CharSet::Of(taken), any_string_)};
  for (const auto& [next, longer] : by_next)
    ways.push_back(write(CharSet({{next, next}}), WriteOtherKey(longer, depth + 1)));
  return ebnf_.Rule(AnyOf(ways));
}

// Each of the value's ends has a <. Only free text can tell one of those from any other, so a
// pattern or a short limit rules the character out.
Expr SchemaWriter::WriteBareString(const SchemaParts& schema, const TaggedArguments& tags) {
  const Expr text = ebnf_.Rule(FreeText(tags.value_ends));
  const bool guarded = !tags.value_ends.empty();
  if (!LimitsStrings(schema) || (guarded && !strict_)) return Sequence({text, tags.close});
  const int64_t least = schema.Least("minLength"), most = schema.Most("maxLength");
  if (guarded && !schema.Has("pattern") && !schema.Has("format") &&
      most - least > Pattern::kLongestChain) {
    Expr rest = text;
    if (most < Pattern::kUnbounded)
      ebnf_.Define(rest = ebnf_.Declare(), text, fmt::format("[max_chars={}]", most - least - 1));
    // No end begins within the first characters, of which there may be one more than is needed.
    Expr next = ebnf_.Rule(Sequence({rest, tags.close})), after_next = next;
    for (int64_t i = 0; i < least; ++i) {
      const auto one = [&](std::u32string_view barred, const Expr& then) {
        return WritePattern(ebnf_, {Pattern::Kind::kCharacter, ~CharSet::Of(barred)}, {}, then);
      };
      after_next = std::exchange(
          next,
          ebnf_.Rule(AnyOf({one(U"<", next), Sequence({Literal("<"), one(U"</", after_next)})})));
    }
    return next;
  }
  const auto limited = [&] {
    const std::optional<Pattern> pattern = StringPattern(schema);
    const TextEncoding bare{.unwritable = CharSet::Of(guarded ? U"<" : U"")};
    return pattern ? WritePattern(ebnf_, *pattern, bare, tags.close) : "";
  };
  return Leniently(limited, [&] { return Sequence({text, tags.close}); });
}

Expr SchemaWriter::WriteTagged(const std::string& name, const SchemaParts& value,
                               const TaggedArguments& tags) {
  const std::vector<SchemaParts> alternatives = value.Alternatives();
  std::vector<Expr> strings;
  for (const SchemaParts& each : alternatives) {
    if (const auto values = each.Values()) {
      for (const Json& text : *values) {
        if (text.is_string() && !(tags.misreads && tags.misreads(name, TextOf(text))))
          strings.push_back(Sequence({Literal(TextOf(text)), tags.close}));
      }
    } else if (Means(each, "string")) {
      strings.push_back(WriteBareString(each, tags));
    }
  }
  std::vector<Expr> ways = {Sequence({tags.open(name, "string"), ebnf_.Rule(AnyOf(strings))})};
  using Types = std::vector<std::string_view>;
  for (const std::string_view type :
       tags.names_types ? Types{"null", "boolean", "number", "array", "object"} : Types(1)) {
    const auto wanted = [&](std::string_view other) {
      return type.empty() ? other != "string" : other == type;
    };
    std::vector<Expr> values;
    values.reserve(alternatives.size());
    for (const SchemaParts& each : alternatives) values.push_back(WriteLeaf(each, wanted));
    ways.push_back(Sequence({tags.open(name, type), ebnf_.Rule(AnyOf(values)), tags.close}));
  }
  return ebnf_.Rule(AnyOf(ways));
}

}  // namespace ringlet::text
