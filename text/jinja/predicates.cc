#include "text/jinja/predicates.h"

#include <algorithm>
#include <utility>

#include "text/jinja/arithmetic.h"
#include "text/jinja/compare.h"
#include "text/jinja/methods.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

namespace ringlet::text::jinja {
namespace {

struct KindTest {
  std::string_view name;
  bool (*holds)(const Value&);
};

bool IsSequence(const Value& v) {
  return !v.is_defined() || v.is_string() || v.is_indexed() || v.is(Kind::kDict);
}

constexpr KindTest kKindTests[] = {
    {"defined", [](const Value& v) { return v.is_defined(); }},
    {"undefined", [](const Value& v) { return !v.is_defined(); }},
    {"none", [](const Value& v) { return v.is(Kind::kNone); }},
    {"string", [](const Value& v) { return v.is_string(); }},
    {"mapping", [](const Value& v) { return v.is(Kind::kDict); }},
    {"boolean", [](const Value& v) { return v.is(Kind::kBool); }},
    {"true", [](const Value& v) { return v.is(Kind::kBool) && v.IsTrue(); }},
    {"false", [](const Value& v) { return v.is(Kind::kBool) && !v.IsTrue(); }},
    {"integer", [](const Value& v) { return v.is(Kind::kInteger) || v.is(Kind::kUnsigned); }},
    {"float", [](const Value& v) { return v.is(Kind::kFloat); }},
    {"number", [](const Value& v) { return v.is_number(); }},
    {"sequence", IsSequence},
    {"iterable",
     [](const Value& v) { return IsSequence(v) || v.has_items() || v.is(Kind::kLoop); }},
    {"callable", [](const Value& v) { return !v.is_defined() || v.kind() >= Kind::kLoop; }},
    {"escaped", [](const Value& v) { return v.is(Kind::kMarkup); }},
};

// The relation that a test stands for, or nothing.
std::string_view RelationOf(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kRelations[] = {
      {"==", "== eq equalto"},   {"!=", "!= ne"}, {"in", "in"},   {"<", "< lt lessthan"},
      {">", "> gt greaterthan"}, {"<=", "<= le"}, {">=", ">= ge"}};
  for (const auto& [relation, names] : kRelations) {
    if (IsOneOf(name, names)) return relation;
  }
  return {};
}

const KindTest* FindKindTest(std::string_view name) {
  const KindTest* found = std::ranges::find(kKindTests, name, &KindTest::name);
  return found == std::end(kKindTests) ? nullptr : found;
}

}  // namespace

bool ApplyTest(Budget& budget, std::string_view name, const Value& value,
               const Arguments& arguments) {
  if (const KindTest* test = FindKindTest(name)) {
    arguments.ExpectNone();
    return test->holds(value);
  }
  if (const std::string_view relation = RelationOf(name); !relation.empty()) {
    return Compare(budget, relation, value, *arguments.Bind({"seq"}, 1)[0]);
  }
  if (name == "sameas") return value.IsSame(*arguments.Bind({"other"}, 1)[0]);
  if (name == "divisibleby") {
    const Value remainder = Calculate(budget, "%", value, *arguments.Bind({"num"}, 1)[0]);
    return Equal(budget, remainder, Value::Integer(0));
  }
  if (name == "lower" || name == "upper") {
    const std::string_view method = name == "lower" ? "islower" : "isupper";
    return CallMethod(budget, Str(budget, value), method, arguments).IsTrue();
  }
  if (name != "odd" && name != "even")
    throw InputError("the test '{}' is not supported", Excerpt(name));
  arguments.ExpectNone();
  return Equal(budget, Calculate(budget, "%", value, Value::Integer(2)),
               Value::Integer(name == "odd"));
}

}  // namespace ringlet::text::jinja
