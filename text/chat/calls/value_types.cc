#include "text/chat/calls/value_types.h"

#include <set>
#include <utility>

#include "text/chat/members.h"
#include "text/chat/spaces.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;

// Of unions and references inside one another.
constexpr int kMaxDepth = 32;

// Reads the schemas of one function, each definition once, so that cycles end and the work stays in
// proportion to their size.
class SchemaReader {
 public:
  explicit SchemaReader(const Json& parameters) : root_(parameters) { Gather(parameters, 0); }

  std::map<std::string, ValueTypes> ReadAll() {
    std::map<std::string, ValueTypes> types;
    for (const auto& [name, names] : parameters_) types[name] = TypesOf(names);
    return types;
  }

 private:
  using Names = std::set<std::string_view>;

  static ValueTypes TypesOf(const Names& names) {
    const auto has = [&](std::string_view name) { return names.contains(name); };
    // Where the word cannot be meant as a string, null is how a model leaves a value out.
    return {.null = has("null") || (!names.empty() && !has("string")),
            .boolean = has("boolean"),
            .number = has("number") || has("integer"),
            .array = has("array"),
            .object = has("object")};
  }

  // Null unless the schema's $ref points to something within the function's.
  const Json* TargetOf(const Json& schema) const {
    const std::string& reference = TextOf(Member(schema, "$ref"));
    try {
      return reference.starts_with('#') ? &root_.at(Json::json_pointer(reference.substr(1)))
                                        : nullptr;
    } catch (const Json::exception&) {
      return nullptr;
    }
  }

  // The parameters may be behind a reference, or in the branches of a union.
  void Gather(const Json& schema, int depth) {
    if (depth == kMaxDepth || !gathered_.insert(&schema).second) return;
    if (const Json& properties = Member(schema, "properties"); properties.is_object()) {
      for (const auto& [name, value] : properties.items()) Collect(value, 0, parameters_[name]);
    }
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      for (const Json& part : Member(schema, key)) Gather(part, depth + 1);
    }
    if (const Json* target = TargetOf(schema)) Gather(*target, depth + 1);
  }

  // A lone value iterates as itself.
  void Collect(const Json& schema, int depth, Names& names) {
    if (depth == kMaxDepth) return;
    for (const Json& type : Member(schema, "type")) {
      for (const char* name :
           {"string", "null", "boolean", "number", "integer", "array", "object"}) {
        if (TextOf(type) == name) names.insert(name);
      }
    }
    for (const Json& choice : Member(schema, "enum")) names.insert(choice.type_name());
    if (schema.contains("const")) names.insert(schema.at("const").type_name());
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      for (const Json& part : Member(schema, key)) Collect(part, depth + 1, names);
    }
    const Json* target = TargetOf(schema);
    if (target == nullptr) return;
    const auto [definition, is_new] = definitions_.try_emplace(target);
    Names& of_target = definition->second;
    if (is_new) Collect(*target, depth + 1, of_target);
    if (&names != &of_target) names.insert(of_target.begin(), of_target.end());
  }

  const Json& root_;
  std::set<const Json*> gathered_;
  std::map<std::string, Names> parameters_;
  std::map<const Json*, Names> definitions_;
};

}  // namespace

ParameterTypes ReadParameterTypes(const Json& tools) {
  ParameterTypes types;
  for (const Json& tool : tools) {
    const Json& function = Member(tool, "function");
    types[TextOf(Member(function, "name"))] =
        SchemaReader(Member(function, "parameters")).ReadAll();
  }
  return types;
}

std::optional<std::string> AsJsonValue(std::string_view text, ValueTypes types) {
  text = Trim(text);
  if (text == "True") text = "true";
  if (text == "False") text = "false";
  if (text == "None") text = "null";
  // The parser would take a zero byte for the end.
  if (text.empty() || text.find('\0') != std::string_view::npos) return std::nullopt;
  const char first = text.front();
  const bool allowed = (types.null && first == 'n') || (types.array && first == '[') ||
                       (types.object && first == '{') ||
                       (types.boolean && (first == 't' || first == 'f')) ||
                       (types.number && (first == '-' || (first >= '0' && first <= '9'))) ||
                       (types == kAnyValue && first == '"');
  if (!allowed || !Json::accept(text)) return std::nullopt;
  return std::string(text);
}

std::optional<std::string> ObjectInString(std::string_view quoted) {
  const Json parsed = Json::parse(quoted, nullptr, /*allow_exceptions=*/false);
  return AsJsonValue(TextOf(parsed), {.object = true});
}

}  // namespace ringlet::text
