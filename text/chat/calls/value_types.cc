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
  explicit SchemaReader(const Json& parameters) {
    for (const std::string section : {"$defs", "definitions"}) {
      const std::string prefix = "#/" + section + "/";
      for (const auto& [name, schema] : Member(parameters, section).items()) {
        definitions_[prefix + name].unread = &schema;
      }
    }
  }

  ValueTypes Read(const Json& schema) {
    Names names;
    Collect(schema, 0, names);
    const auto has = [&](std::string_view name) { return names.contains(name); };
    // Where the word cannot be meant as a string, null is how a model leaves a value out.
    return {.null = has("null") || (!names.empty() && !has("string")),
            .boolean = has("boolean"),
            .number = has("number") || has("integer"),
            .array = has("array"),
            .object = has("object")};
  }

 private:
  using Names = std::set<std::string_view>;

  struct Definition {
    const Json* unread = nullptr;
    Names names;
  };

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
    const auto found = definitions_.find(TextOf(Member(schema, "$ref")));
    if (found == definitions_.end()) return;
    Definition& definition = found->second;
    if (const Json* target = std::exchange(definition.unread, nullptr)) {
      Collect(*target, depth + 1, definition.names);
    }
    if (&names != &definition.names) names.insert(definition.names.begin(), definition.names.end());
  }

  std::map<std::string, Definition> definitions_;
};

}  // namespace

ParameterTypes ReadParameterTypes(const Json& tools) {
  ParameterTypes types;
  for (const Json& tool : tools) {
    const Json& function = Member(tool, "function");
    const Json& parameters = Member(function, "parameters");
    const Json& properties = Member(parameters, "properties");
    auto& of_function = types[TextOf(Member(function, "name"))];
    if (!properties.is_object()) continue;
    SchemaReader reader(parameters);
    for (const auto& [name, schema] : properties.items()) {
      of_function[name] = reader.Read(schema);
    }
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
