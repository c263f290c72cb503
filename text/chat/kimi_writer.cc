// The chat format of Kimi K3, as the checkpoint's encoding_k3.py defines it. The model was trained
// on its fixed passages, and on a text whose segments were tokenized one by one. docs/chat.md lists
// where this differs on purpose.

#include <algorithm>
#include <array>
#include <initializer_list>
#include <map>
#include <utility>

#include "core/field_error.h"
#include "text/added_token_ids.h"
#include "text/chat/attributes.h"
#include "text/chat/checked_conversation.h"
#include "text/chat/efforts.h"
#include "text/chat/field_checks.h"
#include "text/chat/inline_reasoning.h"
#include "text/chat/prompt_writer.h"
#include "text/chat/tool_results.h"
#include "text/jinja/python_json.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kTagOpen = "<|open|>", kTagClose = "<|close|>", kTagEnd = "<|sep|>";
constexpr std::string_view kMessageEnd = "<|end_of_msg|>";
// No UTF-8 has this byte. It keeps a content's parts apart, since each is a segment.
constexpr std::string_view kBetweenParts = "\xFF";

constexpr std::string_view kToolsPassage =
    "# Tools\nHere are the available tools, described in JSONSchema.\n\n";
constexpr std::string_view kMoreToolsPassage =
    "## New Tools Available\nThe system dynamically extends the toolset via lazy-loading.\n"
    "You have access to all existing and extended tools.\n"
    "Here are the specs for the extended tools.\n\n";
constexpr std::string_view kEffortPassage =
    "`thinking_effort` guides on how much to think in your thinking channel (not including the "
    "response channel), supported values include `low`, `medium`, `high`, and `max`.\n"
    "Now the system is invoked with `thinking_effort={}`.";
constexpr std::string_view kRequiredPassage =
    "The system is invoked with `tool_choice=required`.\nYou MUST call tools in the next message.";
constexpr std::string_view kFormatPassage =
    "The system is invoked with `response_format={}`.\nYour response must be raw JSON data without "
    "markdown code blocks (```json) or any additional formatting.";
constexpr std::string_view kSchemaPassage = "\nThe JSON data must match the following schema:\n";

// As Python writes it with sorted keys and no spaces.
void AppendSortedJson(const Json& value, std::string& out) {
  if (!value.is_structured()) {
    out += PythonJson(value);
    return;
  }
  std::string_view comma;
  out += value.is_array() ? '[' : '{';
  if (value.is_array()) {
    for (const Json& item : value) AppendSortedJson(item, out += std::exchange(comma, ","));
  } else {
    std::map<std::string_view, const Json*> sorted;
    for (const auto& [key, member] : value.get_ref<const Json::object_t&>()) sorted[key] = &member;
    for (const auto& [key, member] : sorted) {
      AppendPythonJsonString(key, /*ensure_ascii=*/false, out += std::exchange(comma, ","));
      AppendSortedJson(*member, out += ':');
    }
  }
  out += value.is_array() ? ']' : '}';
}

std::string FencedJson(std::string_view passage, const Json& value) {
  std::string text = std::string(passage) + "```json\n";
  AppendSortedJson(value, text);
  return text + "\n```";
}

// `thinking_effort` is the encoder's own name for it.
std::string KimiEffort(const CheckedConversation& checked) {
  const std::set<std::string_view> levels = {"low", "high", "max"};
  if (const Json& own = Member(checked.kwargs, "thinking_effort"); !own.is_null()) {
    Require(levels.contains(TextOf(own)), "chat_template_kwargs.thinking_effort", own,
            "low, high or max");
    return TextOf(own);
  }
  return checked.effort.is_null() ? "max" : TextOf(NearestEffort(checked.effort, levels));
}

// Writes one prompt.
class KimiPrompt {
 public:
  explicit KimiPrompt(const CheckedConversation& checked)
      : checked_(checked), thinking_(checked.thinking.value_or(true)) {}

  MarkedText Write(const Conversation& conversation, ReplyMarkup& reply) && {
    if (!checked_.tools.empty())
      Instruct("tool-declare", FencedJson(kToolsPassage, checked_.tools));
    if (thinking_) Instruct("thinking-effort", fmt::format(kEffortPassage, KimiEffort(checked_)));
    const Json* begun = checked_.continue_final_message ? &checked_.messages.back() : nullptr;
    for (const Json& message : checked_.messages) {
      if (&message != begun) AppendMessage(message);
    }
    if (conversation.tool_choice.required) {
      Instruct("tool-choice", kRequiredPassage);
    } else if (const Json* schema = conversation.response_schema) {
      const bool any_object = *schema == Json::object({{"type", "object"}});
      Instruct("response-format", any_object ? fmt::format(kFormatPassage, "json_object")
                                             : fmt::format(kFormatPassage, "json_schema") +
                                                   FencedJson(kSchemaPassage, *schema));
    }
    if (begun != nullptr || checked_.add_generation_prompt) {
      BeginReply(begun != nullptr ? *begun : Json::object({{"role", "assistant"}}), reply);
    }
    return std::move(out_);
  }

 private:
  using Attributes = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  void Text(std::string_view text) {
    for (size_t begin = 0; begin < text.size();) {
      const std::string_view part = text.substr(begin, text.find(kBetweenParts, begin) - begin);
      out_.AppendText(part);
      out_.EndSegment();
      begin += part.size() + kBetweenParts.size();
    }
  }

  void Open(std::string_view tag, Attributes attributes = {}) {
    out_.AppendTrusted(kTagOpen);
    Text(tag);
    for (const auto& [key, value] : attributes) {
      Text(fmt::format(" {}", key));
      Text("=\"");
      Text(EscapeAttribute(value));
      Text("\"");
    }
    out_.AppendTrusted(kTagEnd);
  }

  void Close(std::string_view tag) {
    out_.AppendTrusted(kTagClose);
    Text(tag);
    out_.AppendTrusted(kTagEnd);
  }

  void Element(std::string_view tag, Attributes attributes, std::string_view text) {
    Open(tag, attributes);
    Text(text);
    Close(tag);
  }

  void OpenMessage(const Json& message) {
    const std::string& role = RoleOf(message);
    const std::string& name = TextOf(Member(message, "name"));
    if (role == "assistant") results_ = 0;
    if (role == "tool") {
      Open("message", {{"role", role}, {"tool", name}, {"index", std::to_string(++results_)}});
    } else if (name.empty()) {
      Open("message", {{"role", role}});
    } else {
      Open("message", {{"role", role}, {"name", name}});
    }
  }

  void Instruct(std::string_view type, std::string_view text) {
    Element("message", {{"role", "system"}, {"type", type}}, text);
    out_.AppendTrusted(kMessageEnd);
  }

  void AppendMessage(const Json& message) {
    const Json& tools = Member(message, "tools");
    if (tools.empty() || !ContentOf(message).empty()) {
      OpenMessage(message);
      RoleOf(message) == "assistant" ? AppendAnswer(message) : Text(ContentOf(message));
      Close("message");
      out_.AppendTrusted(kMessageEnd);
    }
    if (!tools.empty()) Instruct("tool-declare", FencedJson(kMoreToolsPassage, tools));
  }

  void AppendAnswer(const Json& message) {
    const std::string& reasoning = ReasoningOf(message);
    if (thinking_) Element("think", {}, Trim(reasoning).empty() ? "" : reasoning);
    Element("response", {}, ContentOf(message));
    const Json& calls = Member(message, "tool_calls");
    if (calls.empty()) return;
    Open("tools");
    for (size_t i = 0; i < calls.size(); ++i) AppendCall(Member(calls[i], "function"), i + 1);
    Close("tools");
  }

  void AppendCall(const Json& function, size_t number) {
    Open("call", {{"tool", TextOf(Member(function, "name"))}, {"index", std::to_string(number)}});
    const Json& arguments = Member(function, "arguments");
    if (arguments.is_string()) {
      Element("json", {{"type", "object"}}, TextOf(arguments));
    } else {
      for (const auto& [key, value] : arguments.items()) {
        Element("argument", {{"key", key}, {"type", value.type_name()}},
                value.is_string() ? TextOf(value) : PythonJson(value));
      }
    }
    Close("call");
  }

  // With what the client has of it, which may be nothing.
  void BeginReply(const Json& message, ReplyMarkup& reply) {
    OpenMessage(message);
    reply.amid_answer = !ContentOf(message).empty();
    if (thinking_) {
      Open("think");
      Text(ReasoningOf(message));
      if (!reply.amid_answer) {
        reply.reasoning = ReplyMarkup::Reasoning::kOpen;
        return;
      }
      Close("think");
    }
    Open("response");
    Text(ContentOf(message));
  }

  const CheckedConversation& checked_;
  const bool thinking_;
  MarkedText out_;
  int64_t results_ = 0;  // Since the assistant's last message.
};

class KimiWriter : public PromptWriter {
 public:
  MarkedText Write(const Conversation& conversation, const Tokenizer&, const ReserveMemory&,
                   ReplyMarkup& reply) const override {
    CheckedConversation checked =
        CheckConversation(conversation, {.arguments = ArgumentStyle::kObjectOrText,
                                         .part_separator = kBetweenParts,
                                         .knows_role = [](const std::string&) { return false; }});
    for (size_t i = 0; i < checked.messages.size(); ++i) {
      RequireAbsent(checked.messages[i], ItemPath("messages", i), "response_format",
                    "Give it in the request.");
    }
    PrepareAnswers(checked, checked.thinking.value_or(true));
    MatchResultsToCalls(checked.messages);
    reply.tags = &kKimiTags;
    reply.calls = &KimiCalls();
    reply.tools = OfferedTools(checked);
    return KimiPrompt(checked).Write(conversation, reply);
  }
};

}  // namespace

std::unique_ptr<const PromptWriter> LoadKimiWriter(const std::filesystem::path& folder) {
  for (const std::string_view token : {kTagOpen, kTagClose, kTagEnd, kMessageEnd}) {
    if (!FindAddedToken(folder, token)) return nullptr;
  }
  return std::make_unique<const KimiWriter>();
}

}  // namespace ringlet::text
