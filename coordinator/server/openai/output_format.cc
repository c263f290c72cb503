#include "coordinator/server/openai/output_format.h"

namespace ringlet::coordinator {
namespace {

using FormatKind = text::OutputFormat::Kind;

constexpr size_t kMaxChoicesOfText = 16384;

text::OutputFormat AnyObject(const Field& field) {
  return {FormatKind::kJson, field.path(), {{"type", "object"}}};
}

text::OutputFormat ReadConstraint(std::string_view name, const Field& field) {
  if (!field) return {};
  if (name == "json") return {FormatKind::kJson, field.path(), ReadSchema(field)};
  if (name == "json_object") return field.Flag() == true ? AnyObject(field) : text::OutputFormat{};
  text::OutputFormat format{name == "regex"     ? FormatKind::kRegex
                            : name == "grammar" ? FormatKind::kGrammar
                                                : FormatKind::kChoice,
                            field.path()};
  for (const Field& item : name == "choice" ? field.Items(kMaxChoicesOfText) : std::vector{field})
    format.texts.push_back(item.RequiredText());
  return format;
}

}  // namespace

Json ReadSchema(const Field& field) {
  if (field.json().is_object()) return field.json();
  if (!field.json().is_string()) field.Refuse("a JSON schema");
  try {
    return JsonBody(field.RequiredText()).object();
  } catch (const InputError& error) {
    throw FieldError(field.path(), "must be a JSON schema. {}", error.what());
  }
}

text::OutputFormat ReadResponseFormat(const Field& field) {
  const Field type = field["type"];
  if (!field || type.json() == "text") return {};
  if (type.json() == "json_object") return AnyObject(field);
  if (type.json() != "json_schema") type.Refuse(R"("text", "json_object" or "json_schema")");
  const Field schema = field["json_schema"] ? field["json_schema"]["schema"] : field["schema"];
  return {FormatKind::kJson, schema.path(), ReadSchema(schema)};
}

text::OutputFormat ReadOutputFormat(const JsonBody& body, text::OutputFormat other) {
  const Field options = body["structured_outputs"];
  for (const char* name : {"structural_tag", "whitespace_pattern"}) {
    if (options[name]) throw FieldError(options[name].path(), "is not supported. Leave it out.");
  }
  for (const std::string name : {"json", "json_object", "regex", "choice", "grammar"}) {
    for (const Field& field : {options[name], body["guided_" + name]}) {
      text::OutputFormat format = ReadConstraint(name, field);
      if (format.kind == FormatKind::kText) continue;
      if (other.kind != FormatKind::kText)
        throw FieldError(format.field, "cannot go with {}. Give one of them.", other.field);
      other = std::move(format);
    }
  }
  other.compact = options["disable_any_whitespace"].Flag().value_or(false);
  return other;
}

}  // namespace ringlet::coordinator
