#include "text/chat/checked_tools.h"

#include <array>
#include <utility>

#include "text/chat/field_checks.h"
#include "text/chat/json_nesting.h"
#include "text/chat/lone_surrogates.h"
#include "text/chat/members.h"
#include "text/chat/spaces.h"
#include "text/jinja/python_json.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;

// Copying a value recurses, and adding a key to an object takes time in proportion to its size.
constexpr int64_t kMaxArgumentDepth = 64;
constexpr int64_t kMaxArgumentKeys = 1024;

// Discarded if `text` is not JSON, or is past those limits.
Json ParseArguments(const std::string& text) {
  JsonNesting nesting;
  std::array<int64_t, kMaxArgumentDepth + 1> keys{};
  for (const char byte : text) {
    const int64_t depth = nesting.depth;
    nesting.Take(byte);
    if (nesting.depth < 0 || nesting.depth > kMaxArgumentDepth || byte == '\0' ||
        (byte == ':' && !nesting.in_string && ++keys[depth] > kMaxArgumentKeys)) {
      return Json::value_t::discarded;
    }
    if (nesting.depth > depth) keys[nesting.depth] = 0;
  }
  return Json::parse(ReplaceLoneSurrogates(text).value_or(text), nullptr,
                     /*allow_exceptions=*/false);
}

// No string is refused: a model may have written it, and the client can only send it back.
Json CheckedArguments(const Json& given, const std::string& field, ArgumentStyle style) {
  Require(given.is_null() || given.is_string() || given.is_object(), field, given,
          "a string or an object");
  const bool as_text = style == ArgumentStyle::kText;
  if (given.is_object()) return as_text ? Json(PythonJson(given)) : given;
  if (Trim(TextOf(given)).empty()) return as_text ? Json("{}") : Json::object();
  if (as_text) return given;

  Json parsed = ParseArguments(TextOf(given));
  if (parsed.is_string()) parsed = ParseArguments(TextOf(parsed));  // Encoded twice.
  if (parsed.is_object()) return parsed;
  return style == ArgumentStyle::kObjectOrText ? given : Json::object({{"arguments", given}});
}

// What a tool and a call have in common. The Responses and Anthropic APIs leave out the level
// "function".
void CheckFunction(Json& item, const std::string& field) {
  Require(item.is_object(), field, item, "an object");
  const Json& type = Member(item, "type");
  Require(type.is_null() || TextOf(type) == "function", field + ".type", type, "\"function\"");
  if (Member(item, "function").is_null() && item.contains("name")) {
    Json function = std::exchange(item, Json::object({{"type", "function"}}));
    if (function.contains("id")) item["id"] = function["id"];
    for (const char* outer : {"type", "id", "function"}) function.erase(outer);
    item["function"] = std::move(function);
  }
  const Json& function = Member(item, "function");
  Require(function.is_object(), field + ".function", function, "an object");
  const Json& name = Member(function, "name");
  Require(!TextOf(name).empty(), field + ".function.name", name, "a string that is not empty");
  constexpr std::string_view kRemedy = "Put it in the name, as in files::read.";
  RequireAbsent(item, field, "namespace", kRemedy);
  RequireAbsent(function, field + ".function", "namespace", kRemedy);
}

// Gives Anthropic's member `theirs` the name `ours`.
void Respell(Json& function, const char* theirs, const char* ours) {
  if (!function.contains(theirs) || !Member(function, ours).is_null()) return;
  Json value = std::move(function[theirs]);
  function.erase(theirs);
  function[ours] = std::move(value);
}

}  // namespace

void CheckTools(Json& tools, const std::string& field) {
  Require(tools.is_null() || tools.is_array(), field, tools, "a list");
  for (size_t i = 0; i < tools.size(); ++i) {
    const std::string at = ItemPath(field, i);
    CheckFunction(tools[i], at);
    Json& function = tools[i]["function"];
    Respell(function, "input_schema", "parameters");
    const Json& parameters = Member(function, "parameters");
    Require(parameters.is_null() || parameters.is_object(), at + ".function.parameters", parameters,
            "an object");
    RequireText(function, at + ".function", "description");
  }
}

void CheckCalls(Json& calls, const std::string& field, ArgumentStyle style) {
  Require(calls.is_null() || calls.is_array(), field, calls, "a list");
  for (size_t i = 0; i < calls.size(); ++i) {
    Json& call = calls[i];
    const std::string at = ItemPath(field, i);
    CheckFunction(call, at);
    DropNulls(call);
    RequireText(call, at, "id");
    call["type"] = "function";
    Respell(call["function"], "input", "arguments");
    Json& arguments = call["function"]["arguments"];
    arguments = CheckedArguments(arguments, at + ".function.arguments", style);
  }
}

}  // namespace ringlet::text
