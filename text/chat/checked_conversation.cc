#include "text/chat/checked_conversation.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "core/field_error.h"
#include "text/chat/json_nesting.h"
#include "text/chat/members.h"
#include "text/chat/spaces.h"
#include "text/jinja/python_json.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;

// Copying a value recurses, and adding a key to an object takes time in proportion to its size.
constexpr int64_t kMaxArgumentDepth = 64;
constexpr int64_t kMaxArgumentKeys = 1024;
constexpr size_t kMaxKwargs = 256;

constexpr std::array<std::string_view, 4> kRoles = {"system", "user", "assistant", "tool"};
constexpr std::array<std::string_view, 7> kEfforts = {"none", "minimal", "low", "medium",
                                                      "high", "xhigh",   "max"};
constexpr std::array<std::string_view, 5> kReservedKwargs = {
    "messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template"};

bool IsOneOf(std::string_view word, const auto& words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// Short and on one line, whatever the client sent.
std::string Shown(const Json& value) {
  if (value.is_null()) return "missing";
  if (value.is_structured()) return fmt::format("an {}", value.type_name());
  return PythonJson(value.is_string() ? Json(fmt::format("{:.40}", TextOf(value))) : value);
}

void Require(bool holds, const std::string& field, const Json& value, std::string_view wanted) {
  if (!holds) throw FieldError(field, "must be {}, but is {}.", wanted, Shown(value));
}

std::string Item(const std::string& list, size_t index) {
  return fmt::format("{}[{}]", list, index);
}

std::string Dotted(const std::string& object, std::string_view key) {
  return fmt::format("{}.{}", object, key);
}

// Templates ask whether a member is defined, and clients send null for those that are not.
void DropNulls(Json& object) {
  Json::object_t kept;
  kept.reserve(object.size());
  for (auto& [key, value] : object.get_ref<Json::object_t&>()) {
    if (!value.is_null()) kept.emplace_back(key, std::move(value));
  }
  object = std::move(kept);
}

void CheckOptionalText(const Json& object, const std::string& field, const char* key) {
  const Json& value = Member(object, key);
  Require(value.is_null() || value.is_string(), Dotted(field, key), value, "a string");
}

std::string JoinedContent(const Json& content, const std::string& field,
                          const MessageStyle& style) {
  if (content.is_string()) return TextOf(content);
  Require(content.is_array(), field, content, "a string or a list of text parts");
  std::string joined;
  for (size_t i = 0; i < content.size(); ++i) {
    const Json& part = content[i];
    const std::string at = Item(field, i);
    Require(part.is_object(), at, part, "an object");
    const Json& type = Member(part, "type");
    Require(TextOf(type) == "text", at + ".type", type, "\"text\", the only kind supported");
    const Json& text = Member(part, "text");
    Require(text.is_string(), at + ".text", text, "a string");
    if (i > 0) joined += style.part_separator;
    joined += TextOf(text);
  }
  return joined;
}

// Discarded if `text` is not JSON.
Json ParseArguments(const std::string& text, const std::string& field) {
  JsonNesting nesting;
  std::array<int64_t, kMaxArgumentDepth + 1> keys{};
  for (const char byte : text) {
    const int64_t depth = nesting.depth;
    nesting.Take(byte);
    if (nesting.depth < 0 || byte == '\0') return Json::value_t::discarded;
    if (nesting.depth > kMaxArgumentDepth) {
      throw FieldError(field, "nests deeper than {} levels.", kMaxArgumentDepth);
    }
    if (nesting.depth > depth) keys[nesting.depth] = 0;
    if (byte == ':' && !nesting.in_string && ++keys[depth] > kMaxArgumentKeys) {
      throw FieldError(field, "has an object of more than {} members.", kMaxArgumentKeys);
    }
  }
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

Json CheckedArguments(const Json& given, const std::string& field, MessageStyle::Arguments style) {
  using Arguments = MessageStyle::Arguments;
  constexpr std::string_view kWanted = "a JSON object, or a string that holds one";
  Require(given.is_null() || given.is_string() || given.is_object(), field, given, kWanted);
  if (given.is_object()) return style == Arguments::kText ? Json(PythonJson(given)) : given;
  if (Trim(TextOf(given)).empty()) return style == Arguments::kText ? Json("{}") : Json::object();
  if (style == Arguments::kText) return given;

  Json parsed = ParseArguments(TextOf(given), field);
  if (parsed.is_string()) parsed = ParseArguments(TextOf(parsed), field);  // Encoded twice.
  if (parsed.is_object()) return parsed;
  Require(style == Arguments::kWrappedObject, field, given, kWanted);
  return Json::object({{"arguments", given}});
}

// What a tool and a call have in common.
void CheckFunction(const Json& item, const std::string& field) {
  Require(item.is_object(), field, item, "an object");
  const Json& type = Member(item, "type");
  Require(type.is_null() || TextOf(type) == "function", field + ".type", type, "\"function\"");
  const Json& function = Member(item, "function");
  Require(function.is_object(), field + ".function", function, "an object");
  const Json& name = Member(function, "name");
  Require(!TextOf(name).empty(), field + ".function.name", name, "a string that is not empty");
}

void CheckTools(const Json& tools, const std::string& field) {
  Require(tools.is_null() || tools.is_array(), field, tools, "a list");
  for (size_t i = 0; i < tools.size(); ++i) {
    CheckFunction(tools[i], Item(field, i));
    const Json& parameters = Member(Member(tools[i], "function"), "parameters");
    Require(parameters.is_null() || parameters.is_object(), Item(field, i) + ".function.parameters",
            parameters, "an object");
  }
}

void CheckCalls(Json& message, const std::string& field, const MessageStyle& style) {
  Json& calls = message["tool_calls"];
  Require(calls.is_null() || calls.is_array(), field, calls, "a list");
  for (size_t i = 0; i < calls.size(); ++i) {
    Json& call = calls[i];
    const std::string at = Item(field, i);
    CheckFunction(call, at);
    DropNulls(call);
    CheckOptionalText(call, at, "id");
    call["type"] = "function";
    Json& arguments = call["function"]["arguments"];
    arguments = CheckedArguments(arguments, at + ".function.arguments", style.arguments);
  }
  if (calls.empty()) message.erase("tool_calls");
}

void CheckMessage(Json& message, const std::string& field, const MessageStyle& style) {
  Require(message.is_object(), field, message, "an object");
  DropNulls(message);
  std::string role = TextOf(Member(message, "role"));
  if (!IsOneOf(role, kRoles) && (role.empty() || !style.knows_role(role))) {
    Require(role == "developer", field + ".role", Member(message, "role"),
            "system, developer, user, assistant or tool");
    message["role"] = role = "system";
  }
  for (const char* key : {"name", "tool_call_id", "reasoning_content", "reasoning"}) {
    CheckOptionalText(message, field, key);
  }
  std::string reasoning = TextOf(Member(message, "reasoning_content"));
  if (reasoning.empty()) reasoning = TextOf(Member(message, "reasoning"));
  if (!reasoning.empty()) {
    message["reasoning_content"] = reasoning;
    message["reasoning"] = std::move(reasoning);
  }

  CheckTools(Member(message, "tools"), field + ".tools");
  CheckCalls(message, field + ".tool_calls", style);
  const bool calls = message.contains("tool_calls");
  if (calls && role != "assistant") {
    throw FieldError(field + ".tool_calls", "is only for the role assistant.");
  }
  Json& content = message["content"];
  if (content.is_null() && role == "assistant") content = "";
  content = JoinedContent(content, field + ".content", style);
  if (calls && style.null_beside_calls && TextOf(content).empty()) content = nullptr;
}

Json CheckedKwargs(const Json& given) {
  const std::string field = "chat_template_kwargs";
  Require(given.is_null() || given.is_object(), field, given, "an object");
  if (given.size() > kMaxKwargs) throw FieldError(field, "has more than {} members.", kMaxKwargs);
  Json kwargs = Json::object();
  for (const auto& [key, value] : given.items()) {
    if (value.is_null()) continue;
    if (IsOneOf(key, kReservedKwargs)) {
      throw FieldError(Dotted(field, key), "cannot be set as a variable of the template.");
    }
    if (key == "thinking" || key == "enable_thinking" || key == "drop_thinking") {
      Require(value.is_boolean(), Dotted(field, key), value, "true or false");
    }
    kwargs[key] = value;
  }
  return kwargs;
}

Json CheckedEffort(const Json& of_request, const Json& kwargs) {
  const bool nested = of_request.is_null();
  const Json& effort = nested ? Member(kwargs, "reasoning_effort") : of_request;
  const bool number = effort.is_number_integer() && effort >= 1 && effort <= 100;
  Require(effort.is_null() || number || IsOneOf(TextOf(effort), kEfforts),
          nested ? "chat_template_kwargs.reasoning_effort" : "reasoning_effort", effort,
          "none, minimal, low, medium, high, xhigh, max or a whole number from 1 to 100");
  return effort;
}

std::optional<bool> WantsThinking(const Json& kwargs, const Json& effort) {
  const Json& thinking = Member(kwargs, "thinking");
  const Json& enable = Member(kwargs, "enable_thinking");
  if (!thinking.is_null() && !enable.is_null() && thinking != enable) {
    throw FieldError("chat_template_kwargs.enable_thinking",
                     "contradicts chat_template_kwargs.thinking. Give one of them.");
  }
  if (!thinking.is_null()) return thinking.get<bool>();
  if (!enable.is_null()) return enable.get<bool>();
  if (!effort.is_null()) return TextOf(effort) != "none";
  return std::nullopt;
}

}  // namespace

CheckedConversation CheckConversation(const Conversation& conversation, const MessageStyle& style) {
  Require(conversation.messages.is_array(), "messages", conversation.messages, "a list");
  if (conversation.messages.empty()) throw FieldError("messages", "must not be empty.");
  CheckedConversation checked;
  checked.messages = conversation.messages;
  for (size_t i = 0; i < checked.messages.size(); ++i) {
    CheckMessage(checked.messages[i], Item("messages", i), style);
  }
  CheckTools(conversation.tools, "tools");
  if (!conversation.tools.empty()) checked.tools = conversation.tools;
  checked.kwargs = CheckedKwargs(conversation.chat_template_kwargs);
  checked.effort = CheckedEffort(conversation.reasoning_effort, checked.kwargs);
  checked.thinking = WantsThinking(checked.kwargs, checked.effort);
  checked.continue_final_message = conversation.continue_final_message;
  checked.add_generation_prompt =
      conversation.add_generation_prompt && !conversation.continue_final_message;
  if (checked.continue_final_message && checked.messages.back().contains("tool_calls")) {
    throw FieldError("continue_final_message", "cannot continue a message with tool calls.");
  }
  return checked;
}

}  // namespace ringlet::text
