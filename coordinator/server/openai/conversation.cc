#include "coordinator/server/openai/conversation.h"

namespace ringlet::coordinator {
namespace {

// What the switches of several APIs say of thinking. A client may send more than one.
class ThinkingSwitches {
 public:
  explicit ThinkingSwitches(text::Conversation& conversation) : conversation_(conversation) {}

  void Turn(const char* field, std::optional<bool> on) {
    if (!on) return;
    if (conversation_.thinking.value_or(*on) != *on) Contradict(field);
    conversation_.thinking = on;
  }

  void SetEffort(const char* field, const Json& effort) {
    if (effort.is_null()) return;
    Json& known = conversation_.reasoning_effort;
    if (!known.is_null() && known != effort) Contradict(field);
    known = effort;
  }

  void TurnOrSetEffort(const char* field, const Field& value) {
    value.json().is_string() ? SetEffort(field, value.json()) : Turn(field, value.Flag());
  }

 private:
  [[noreturn]] static void Contradict(const char* field) {
    throw FieldError(field, "contradicts another option for thinking. Give one of them.");
  }

  text::Conversation& conversation_;
};

// DeepSeek's and Anthropic's switch.
std::optional<bool> ReadThinking(const Field& thinking) {
  if (!thinking || thinking.json().is_boolean()) return thinking.Flag();
  const Field type = thinking["type"];
  if (type.json() == "disabled") return false;
  if (type.json() != "enabled" && type.json() != "adaptive") {
    type.Refuse(R"("enabled" or "disabled")");
  }
  return true;
}

// That of DeepSeek's encoder.
std::optional<bool> ReadThinkingMode(const Field& mode) {
  if (!mode) return std::nullopt;
  if (mode.json() != "thinking" && mode.json() != "chat") mode.Refuse(R"("thinking" or "chat")");
  return mode.json() == "thinking";
}

void ReadThinkingSwitches(const JsonBody& body, text::Conversation& conversation) {
  ThinkingSwitches switches(conversation);
  switches.SetEffort("reasoning_effort", body["reasoning_effort"].json());
  switches.Turn("thinking", ReadThinking(body["thinking"]));
  switches.Turn("thinking_mode", ReadThinkingMode(body["thinking_mode"]));
  switches.Turn("enable_thinking", body["enable_thinking"].Flag());  // Alibaba's.
  switches.TurnOrSetEffort("think", body["think"]);                  // Ollama's.
  const Field reasoning = body["reasoning"];  // OpenRouter's, and that of the Responses API.
  if (!reasoning.json().is_object()) return switches.TurnOrSetEffort("reasoning", reasoning);
  switches.SetEffort("reasoning.effort", reasoning["effort"].json());
  switches.Turn("reasoning.enabled", reasoning["enabled"].Flag());
}

// In the spellings of Chat Completions, of Responses and of Anthropic.
void ReadToolChoice(const Field& field, text::Conversation& conversation) {
  if (!field) return;
  const bool is_object = field.json().is_object();
  const Field kind = is_object ? field["type"] : field;
  const Json& word = kind.json();
  if (is_object && (word == "function" || word == "tool")) {
    const Field name = field["function"] ? field["function"]["name"] : field["name"];
    conversation.tool_choice = {true, name.Text().value_or("")};
    if (conversation.tool_choice.name.empty()) name.Refuse("a tool's name");
  } else if (word == "required" || word == "any") {
    conversation.tool_choice.required = true;
  } else if (word != "auto" && word != "none") {
    kind.Refuse(R"("auto", "none", "required", or a function by name)");
  }
  conversation.offer_tools = word != "none";
}

}  // namespace

std::optional<int32_t> ReadThinkingBudget(const JsonBody& body) {
  const auto member = [&](const char* object, const char* key) {
    return body[object].json().is_object() ? body[object][key] : body["thinking_token_budget"];
  };
  for (const Field& field : {body["thinking_token_budget"], member("thinking", "budget_tokens"),
                             member("reasoning", "max_tokens"), body["thinking_budget"]}) {
    const std::optional<int64_t> budget = field.Integer(-1);  // That is no limit.
    if (budget >= 0) return static_cast<int32_t>(budget.value_or(0));
  }
  return std::nullopt;
}

text::Conversation ReadConversation(const JsonBody& body) {
  text::Conversation conversation = ReadChatOptions(body);
  conversation.messages = body["messages"].json();
  conversation.tools = body["tools"].json();
  return conversation;
}

text::Conversation ReadChatOptions(const JsonBody& body) {
  if (body["add_special_tokens"].Flag().value_or(false)) {
    throw FieldError("add_special_tokens",
                     "is not supported in a chat, whose format has its own. Leave it out.");
  }
  text::Conversation conversation;
  ReadToolChoice(body["tool_choice"], conversation);
  ReadThinkingSwitches(body, conversation);
  conversation.chat_template_kwargs = body["chat_template_kwargs"].json();
  conversation.continue_final_message = body["continue_final_message"].Flag().value_or(false);
  conversation.add_generation_prompt =
      body["add_generation_prompt"].Flag().value_or(!conversation.continue_final_message);
  return conversation;
}

}  // namespace ringlet::coordinator
