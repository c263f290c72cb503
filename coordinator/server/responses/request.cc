#include "coordinator/server/openai/request.h"

#include "coordinator/server/frontend/memory_costs.h"
#include "coordinator/server/openai/conversation.h"
#include "coordinator/server/openai/output_format.h"
#include "coordinator/server/openai/unsupported.h"
#include "coordinator/server/responses/responses.h"

namespace ringlet::coordinator {
namespace {

Json TextOfParts(const Field& content) {
  if (!content.json().is_array()) return Json::array({content.RequiredText()});
  Json parts = Json::array();
  for (const Field& part : content.Items()) {
    const Field type_field = part["type"];
    const Json& type = type_field.json();
    if (type != "input_text" && type != "output_text" && type != "text" && type != "refusal")
      part["type"].Refuse("a part of text, the only kind supported");
    parts.push_back(part[type == "refusal" ? "refusal" : "text"].RequiredText());
  }
  return parts;
}

std::string FullName(const Field& space, const Field& name) {
  return space
             ? fmt::format("{}{}{}", space.RequiredText(), kNamespaceSeparator, name.RequiredText())
             : name.RequiredText();
}

// One turn of the model's is several items: its reasoning, its text and its calls, in that order.
Json& TurnFor(std::string_view member, Json& messages) {
  const bool joins = !messages.empty() && messages.back()["role"] == "assistant" &&
                     member != "reasoning_content" &&
                     (member == "tool_calls" || !messages.back().contains("content"));
  return (joins
              ? messages.back()
              : messages.emplace_back(Json::object({{"role", "assistant"}})))[std::string(member)];
}

void AddItem(const Field& item, Json& messages) {
  const Field type_field = item["type"];
  const Json& type = type_field.json();
  if (type == "function_call") {
    TurnFor("tool_calls", messages)
        .push_back({{"id", item["call_id"].RequiredText()},
                    {"name", FullName(item["namespace"], item["name"])},
                    {"arguments", item["arguments"].RequiredText()}});
  } else if (type == "function_call_output") {
    messages.push_back({{"role", "tool"},
                        {"tool_call_id", item["call_id"].RequiredText()},
                        {"content", TextOfParts(item["output"])}});
  } else if (type == "reasoning") {  // A summary, or what is encrypted, is another provider's own.
    std::string reasoning;
    for (const Field& part : item["content"].Items()) reasoning += part["text"].RequiredText();
    if (!reasoning.empty()) TurnFor("reasoning_content", messages) = std::move(reasoning);
  } else if (type == "item_reference") {
    throw FieldError(item["type"].path(),
                     "is item_reference, which is not supported. Have the client send whole items, "
                     "as most do when store is false.");
  } else if (type != "message" && !(type.is_null() && item["role"])) {
    item["type"].Refuse("a message, reasoning, function_call or function_call_output");
  } else if (const std::string role = item["role"].RequiredText(); role == "assistant") {
    TurnFor("content", messages) = TextOfParts(item["content"]);
  } else {
    messages.push_back({{"role", role}, {"content", TextOfParts(item["content"])}});
  }
}

void AddFunction(const Field& tool, const Field& space, Json& tools) {
  if (const Field type = tool["type"]; type.json() != "function") {
    throw FieldError(
        type.path(), "is {:.60}, a kind of tool that Ringlet lacks. Offer only functions.{}",
        Dump(type.json()),
        type.json() == "web_search" ? R"( In Codex, set web_search = "disabled".)" : "");
  }
  Json function = {{"name", FullName(space, tool["name"])}};
  if (tool["description"]) function["description"] = tool["description"].RequiredText();
  if (tool["parameters"]) function["parameters"] = ReadSchema(tool["parameters"]);
  if (tool["strict"].Flag().value_or(false)) function["strict"] = true;
  tools.push_back({{"type", "function"}, {"function", std::move(function)}});
}

Json FunctionTools(const Field& given) {
  Json tools;
  for (const Field& tool : given.Items()) {
    if (tool["type"].json() != "namespace") {
      AddFunction(tool, tool["namespace"], tools);
      continue;
    }
    for (const Field& inner : tool["tools"].Items()) AddFunction(inner, tool["name"], tools);
  }
  return tools;
}

void RefuseUnsupportedResponses(const JsonBody& body) {
  RefuseUnsupported(body, {"instructions", "store"});
  const auto refuse = [](const std::string& field, const char* remedy) {
    throw FieldError(field, "is not supported. {}", remedy);
  };
  if (body["prompt"]) refuse("prompt", "Send the text as instructions.");
  if (body["top_logprobs"].Integer().value_or(0) > 0)
    refuse("top_logprobs", "Use /v1/chat/completions.");
  for (const Field& item : body["include"].Items()) {
    if (item.json() == "message.output_text.logprobs")
      refuse(item.path(), "Use /v1/chat/completions.");
  }
}

}  // namespace

void AddItems(const Field& items, Json& messages) {
  for (const Field& item : items.Items()) AddItem(item, messages);
}

ResponsesRequest ReadResponsesRequest(const JsonBody& body, const Frontend& frontend,
                                      ResponseStore& store) {
  RefuseUnsupportedResponses(body);
  ResponsesRequest request{.job = ReadJobOptions(body, frontend.model().defaults.sampling),
                           .memory = Reservation(frontend.memory())};
  request.job.format = ReadOutputFormat(body, ReadResponseFormat(body["text"]["format"]));

  text::Conversation conversation = ReadChatOptions(body);
  Json& messages = conversation.messages = Json::array();
  if (const Field previous = body["previous_response_id"]) {
    const auto stored = store.Get(previous.RequiredText(), previous.path());
    request.memory.Grow(CostToParse(stored->messages));
    messages = Json::parse(stored->messages);
  }
  if (const Field input = body["input"]; input.json().is_string()) {
    messages.push_back({{"role", "user"}, {"content", input.json()}});
  } else {
    AddItems(input, messages);
  }
  if (messages.empty()) body["input"].Refuse("a string, or a list of items");
  if (body["store"].Flag().value_or(true)) request.history = Dump(messages);
  if (const std::string instructions = body["instructions"].Text().value_or("");
      !instructions.empty())
    messages.insert(messages.begin(),
                    Json::object({{"role", "system"}, {"content", instructions}}));
  conversation.tools = FunctionTools(body["tools"]);
  request.job.prompts.emplace_back(std::move(conversation));
  return request;
}

}  // namespace ringlet::coordinator
