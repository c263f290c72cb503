#include "text/grammar/schema_parts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "text/chat/members.h"
#include "text/grammar/pattern.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;
using JsonType = Json::value_t;

constexpr size_t kMaxSchemasAtOnce = 64;
constexpr size_t kMaxAlternatives = 256;

constexpr std::array kSchemaTypes = {"null",   "boolean", "integer", "number",
                                     "string", "array",   "object"};
constexpr auto kUnenforced = std::to_array<std::string_view>(
    {"$dynamicRef", "$recursiveRef", "contains", "dependencies", "dependentRequired",
     "dependentSchemas", "if", "not", "patternProperties", "unevaluatedItems",
     "unevaluatedProperties"});

bool IsWhole(const Json& value) {
  return value.is_number() && std::floor(value.get<double>()) == value.get<double>();
}

bool Lists(const Json& list, const Json& value) {
  return std::find(list.begin(), list.end(), value) != list.end();
}

int64_t CountOf(std::string_view keyword, const Json& value) {
  if (!IsWhole(value) || value < 0) RefuseKeyword(keyword, "is not a whole number from 0 up");
  return static_cast<int64_t>(std::min<double>(value.get<double>(), Pattern::kUnbounded));
}

// Before draft 2020-12, it was `items`.
const Json& PrefixOf(const Json& schema) {
  return Member(schema, Member(schema, "items").is_array() ? "items" : "prefixItems");
}

const Json& Resolve(const Json& root, const std::string& reference) {
  try {
    if (reference.starts_with('#')) return root.at(Json::json_pointer(reference.substr(1)));
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): it is refused below.
  }
  RefuseKeyword("$ref", "points to nothing within the schema");
}

}  // namespace

void RefuseKeyword(std::string_view keyword, std::string_view problem) {
  throw Unenforceable("has `{}`, which {}. Change it, or leave it out and check the answer.",
                      keyword, problem);
}

void SchemaParts::CheckTime() const {
  if (Clock::now() - began_ > kMaxTime)
    throw Unenforceable("takes more than {} s to read. Simplify it.", kMaxTime.count());
}

SchemaParts SchemaParts::With(const Json& schema) const {
  SchemaParts more = *this;
  more.Add(schema, 0);
  return more;
}

void SchemaParts::Add(const Json& schema, int depth) {
  if (!schema.is_object() && !schema.is_boolean())
    throw Unenforceable("has a {} where a schema must be. Give an object.", schema.type_name());
  if (schema == true || std::ranges::count(schemas_, &schema) > 0) return;
  if (std::max<size_t>(schemas_.size(), depth) == kMaxSchemasAtOnce)
    throw Unenforceable("gives one value more than {} schemas. Simplify it.", kMaxSchemasAtOnce);
  // A bare reference stands for its target, so that all its uses share one rule.
  const Json& reference = Member(schema, "$ref");
  if (reference.is_null() || schema.size() > 1) schemas_.push_back(&schema);
  if (!reference.is_null()) Add(Resolve(*root_, TextOf(reference)), depth + 1);
  for (const Json& part : Member(schema, "allOf")) Add(part, depth + 1);
}

std::vector<SchemaParts> SchemaParts::Alternatives() const {
  std::vector<SchemaParts> alternatives;
  size_t visits = 0;
  Branch(0, visits, alternatives);
  return alternatives;
}

// `next` counts the places where branches can be: two for each schema.
void SchemaParts::Branch(size_t next, size_t& visits, std::vector<SchemaParts>& out) const {
  if (++visits > 2 * kMaxAlternatives || out.size() == kMaxAlternatives)
    RefuseKeyword("anyOf", fmt::format("makes more than {} alternatives", kMaxAlternatives));
  for (; next < 2 * schemas_.size(); ++next) {
    if (*schemas_[next / 2] == false || Member(*schemas_[next / 2], "not") == Json::object())
      return;
    const bool exactly_one = next % 2 == 1;
    const Json& branches = Member(*schemas_[next / 2], exactly_one ? "oneOf" : "anyOf");
    if (branches.is_null()) continue;
    const size_t first = out.size();
    for (const Json& branch : branches) {
      const size_t own = out.size();
      With(branch).Branch(next + 1, visits, out);
      for (size_t a = first; exactly_one && a < own; ++a) {
        if (!std::all_of(out.begin() + static_cast<int64_t>(own), out.end(),
                         std::bind_front(&SchemaParts::Separate, &out[a])))
          RefuseKeyword("oneOf", "has branches that may overlap, as those of anyOf can");
      }
    }
    return;
  }
  out.push_back(*this);
}

// Makes sure that no answer satisfies both: by their types, their values, or the values of a
// property, which both must then have. False if it cannot.
bool SchemaParts::Separate(SchemaParts& other) {
  const auto apart = [](const SchemaParts& a, const SchemaParts& b) {
    const auto ours = a.Values(), theirs = b.Values();
    return ours && theirs && std::ranges::find_first_of(*ours, *theirs) == ours->end();
  };
  const auto tells = [&](const std::string& name) {
    if (!apart(Property(name), other.Property(name))) return false;
    discriminators_.insert(name);
    other.discriminators_.insert(name);
    return true;
  };
  return apart(*this, other) || std::ranges::all_of(kSchemaTypes, [&](std::string_view type) {
           return !Allows(type) || !other.Allows(type) ||
                  (type == "object" && std::ranges::any_of(PropertyNames(), tells));
         });
}

void SchemaParts::CheckKeywords() const {
  for (const std::string_view keyword : kUnenforced) {
    if (Has(keyword)) RefuseKeyword(keyword, "cannot be enforced");
  }
  for (const Json* unique : All("uniqueItems", JsonType::boolean)) {
    if (*unique == true && Most("maxItems") > 1) RefuseKeyword("uniqueItems", "cannot be enforced");
  }
}

std::vector<const Json*> SchemaParts::All(std::string_view keyword, JsonType type) const {
  std::vector<const Json*> values;
  for (const Json* schema : schemas_) {
    const Json& value = Member(*schema, keyword);
    if (value.is_null()) continue;
    if (type == JsonType::number_float ? !value.is_number() : value.type() != type)
      RefuseKeyword(keyword, fmt::format("is no {}", Json(type).type_name()));
    values.push_back(&value);
  }
  return values;
}

bool SchemaParts::Has(std::string_view keyword) const {
  return std::ranges::any_of(schemas_,
                             [&](const Json* each) { return !Member(*each, keyword).is_null(); });
}

bool SchemaParts::Allows(std::string_view type) const {
  return std::ranges::all_of(schemas_, [&](const Json* schema) {
    const Json& types = Member(*schema, "type");  // A lone value iterates as itself.
    for (const Json& name : types) {
      if (std::ranges::count(kSchemaTypes, TextOf(name)) == 0)
        RefuseKeyword("type", "is none of JSON Schema's");
    }
    return types.is_null() || Lists(types, type) || (type == "integer" && Lists(types, "number"));
  });
}

int64_t SchemaParts::Least(std::string_view keyword) const {
  int64_t least = 0;
  for (const Json* value : All(keyword, JsonType::number_float))
    least = std::max(least, CountOf(keyword, *value));
  return least;
}

int64_t SchemaParts::Most(std::string_view keyword) const {
  int64_t most = Pattern::kUnbounded;
  for (const Json* value : All(keyword, JsonType::number_float))
    most = std::min(most, CountOf(keyword, *value));
  return most;
}

SchemaParts::Bound SchemaParts::Tightest(std::string_view keyword, std::string_view exclusive,
                                         int sign) const {
  Bound bound;
  for (const std::string_view each : {keyword, exclusive}) {
    for (const Json* value : All(each, JsonType::number_float)) {
      if (bound.value == nullptr || (sign > 0 ? *value >= *bound.value : *value <= *bound.value))
        bound = {value, each == exclusive};
    }
  }
  return bound;
}

std::optional<std::vector<Json>> SchemaParts::Values() const {
  CheckTime();
  std::optional<std::vector<Json>> values;
  const auto narrow = [&](const Json& list) {
    if (!values) {
      values = list.get<std::vector<Json>>();
    } else {
      const std::set<Json> listed(list.begin(), list.end());
      std::erase_if(*values, [&](const Json& value) { return !listed.contains(value); });
    }
  };
  for (const Json* list : All("enum", JsonType::array)) narrow(*list);
  for (const Json* schema : schemas_) {
    if (schema->contains("const")) narrow(Json::array({schema->at("const")}));
  }
  if (values) std::erase_if(*values, [&](const Json& value) { return !Admits(value); });
  return values;
}

bool SchemaParts::Admits(const Json& value) const {
  if (!Allows(IsWhole(value) ? "integer" : value.type_name())) return false;
  const auto refuse_any = [&](std::initializer_list<std::string_view> keywords) {
    for (const std::string_view keyword : keywords) {
      if (Has(keyword)) RefuseKeyword(keyword, "cannot be enforced beside enum or const");
    }
  };
  if (value.is_array()) refuse_any({"items", "prefixItems", "minItems", "maxItems"});
  if (value.is_object()) {
    refuse_any({"properties", "required", "additionalProperties", "propertyNames", "minProperties",
                "maxProperties"});
  }
  if (value.is_string()) {
    refuse_any({"pattern"});
    const int64_t length =
        std::ranges::count_if(TextOf(value), [](char byte) { return (byte & 0xC0) != 0x80; });
    return Least("minLength") <= length && length <= Most("maxLength");
  }
  if (!value.is_number()) return true;
  refuse_any({"multipleOf"});
  const Bound low = Lowest(), high = Highest();
  return (low.value == nullptr || (low.exclusive ? value > *low.value : value >= *low.value)) &&
         (high.value == nullptr || (high.exclusive ? value < *high.value : value <= *high.value));
}

std::vector<std::string> SchemaParts::PropertyNames() const {
  std::vector<std::string> names;
  std::set<std::string> seen;
  const auto add = [&](const std::string& name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const Json* properties : All("properties", JsonType::object)) {
    for (const auto& property : properties->items()) add(property.key());
  }
  for (const Json* required : All("required", JsonType::array)) {
    for (const Json& name : *required) {
      if (!name.is_string()) RefuseKeyword("required", "lists what is no name");
      add(TextOf(name));
    }
  }
  for (const std::string& name : discriminators_) add(name);
  return names;
}

bool SchemaParts::Requires(const std::string& name) const {
  CheckTime();
  return discriminators_.contains(name) ||
         std::ranges::any_of(
             All("required", JsonType::array),
             [named = Json(name)](const Json* list) { return Lists(*list, named); });
}

SchemaParts SchemaParts::Property(const std::optional<std::string>& name) const {
  SchemaParts property = Fresh();
  for (const Json* schema : schemas_) {
    const Json& properties = Member(*schema, "properties");
    if (name && properties.contains(*name)) {
      property.Add(properties.at(*name), 0);
    } else if (const Json& other = Member(*schema, "additionalProperties"); !other.is_null()) {
      property.Add(other, 0);
    }
  }
  return property;
}

int64_t SchemaParts::ListedItems() const {
  int64_t listed = 0;
  for (const Json* schema : schemas_)
    listed = std::max<int64_t>(listed, std::ssize(PrefixOf(*schema)));
  return listed;
}

SchemaParts SchemaParts::Item(size_t index) const {
  SchemaParts item = Fresh();
  for (const Json* schema : schemas_) {
    const Json& prefix = PrefixOf(*schema);
    const Json& rest =
        Member(*schema, Member(*schema, "items").is_array() ? "additionalItems" : "items");
    if (prefix.is_array() && index < prefix.size()) {
      item.Add(prefix[index], 0);
    } else if (!rest.is_null()) {
      item.Add(rest, 0);
    }
  }
  return item;
}

}  // namespace ringlet::text
