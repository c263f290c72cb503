#include "coordinator/server/openai/request.h"

#include "coordinator/server/anthropic/messages.h"
#include "coordinator/server/openai/conversation.h"
#include "coordinator/server/openai/output_format.h"
#include "coordinator/server/openai/unsupported.h"

namespace ringlet::coordinator {
namespace {

// Claude Code begins its system prompt with this line. It is for Anthropic's gateway, and differs
// between requests, which would defeat the prefix cache.
constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

[[noreturn]] void RefuseBlock(const Field& block) {
  block["type"].Refuse(
      "a block of text, thinking, tool use or a tool's result, as no other is supported");
}

// A string, or a list of text blocks.
Json TextParts(const Field& content, bool is_system = false) {
  if (!content.json().is_array()) return content.Text().value_or("");
  Json parts = Json::array();
  for (const Field& block : content.Items()) {
    if (block["type"].json() != "text") RefuseBlock(block);
    std::string text = block["text"].RequiredText();
    if (is_system && text.starts_with(kBillingLine))
      text.erase(0, std::min(text.find('\n'), text.size() - 1) + 1);
    if (!text.empty()) parts.push_back(std::move(text));
  }
  return parts;
}

Json ToolResult(const Field& block) {
  Json content = TextParts(block["content"]);
  if (block["is_error"].Flag().value_or(false)) {
    if (!content.is_array()) content = Json::array({std::move(content)});
    content.insert(content.begin(), "Error:");
  }
  return {{"role", "tool"},
          {"tool_call_id", block["tool_use_id"].RequiredText()},
          {"content", std::move(content)}};
}

// Each result becomes a message of its own, ahead of the rest.
void AddTurn(const Field& turn, Json& messages) {
  const std::string role = turn["role"].RequiredText();
  if (role != "user" && role != "assistant" && role != "system")
    turn["role"].Refuse(R"("user" or "assistant")");
  const Field content = turn["content"];
  if (!content.json().is_array()) {
    messages.push_back({{"role", role}, {"content", content.RequiredText()}});
    return;
  }
  Json parts = Json::array(), calls = Json::array();
  std::string reasoning;
  bool has_results = false;
  for (const Field& block : content.Items()) {
    const Field type_field = block["type"];
    const Json& type = type_field.json();
    if (type == "text") {
      parts.push_back(block["text"].RequiredText());
    } else if (type == "tool_result" && role == "user") {
      messages.push_back(ToolResult(block));
      has_results = true;
    } else if (type == "tool_use" && role == "assistant") {
      if (!block["input"].json().is_object()) block["input"].Refuse("an object");
      calls.push_back({{"id", block["id"].RequiredText()},
                       {"name", block["name"].RequiredText()},
                       {"arguments", block["input"].json()}});
    } else if (type == "thinking" && role == "assistant") {
      reasoning += block["thinking"].RequiredText();
    } else if (type != "redacted_thinking") {  // Only Anthropic can read that.
      RefuseBlock(block);
    }
  }
  if (has_results && parts.empty()) return;
  Json message = {{"role", role}, {"content", std::move(parts)}};
  if (!calls.empty()) message["tool_calls"] = std::move(calls);
  if (!reasoning.empty()) message["reasoning_content"] = std::move(reasoning);
  messages.push_back(std::move(message));
}

Json ClientTool(const Field& tool) {
  if (const Field type = tool["type"]; type && type.json() != "custom") {
    throw FieldError(type.path(),
                     "is {:.60}, a tool of Anthropic's own, which Ringlet lacks. Leave it out.",
                     Dump(type.json()));
  }
  Json function = {{"name", tool["name"].RequiredText()}};
  if (tool["description"]) function["description"] = tool["description"].RequiredText();
  function["parameters"] = ReadSchema(tool["input_schema"]);
  if (tool["strict"].Flag().value_or(false)) function["strict"] = true;
  return {{"type", "function"}, {"function", std::move(function)}};
}

}  // namespace

text::Conversation ReadMessages(const JsonBody& body) {
  RefuseUnsupported(body, {"system"});
  text::Conversation conversation = ReadChatOptions(body);
  Json& messages = conversation.messages = Json::array();
  Json system = TextParts(body["system"], /*is_system=*/true);
  if (system.is_string() ? !system.get_ref<const std::string&>().empty() : !system.empty())
    messages.push_back({{"role", "system"}, {"content", std::move(system)}});
  if (body["messages"].json().empty()) body["messages"].Refuse("at least one message");
  for (const Field& turn : body["messages"].Items()) AddTurn(turn, messages);
  for (const Field& tool : body["tools"].Items()) conversation.tools.push_back(ClientTool(tool));
  if (const Field effort = body["output_config"]["effort"];
      effort && conversation.thinking != false)
    conversation.reasoning_effort = effort.RequiredText();
  // A last turn of the assistant's is the start of its answer.
  conversation.continue_final_message |=
      messages.back()["role"] == "assistant" && !messages.back().contains("tool_calls");
  return conversation;
}

Job ReadMessagesJob(const JsonBody& body, const Sampling& defaults) {
  Job job = ReadJobOptions(body, defaults);
  job.prompts.emplace_back(ReadMessages(body));
  const Field format = body["output_config"]["format"];
  job.format = ReadOutputFormat(body, ReadResponseFormat(format ? format : body["output_format"]));
  return job;
}

}  // namespace ringlet::coordinator
