#include "coordinator/server/anthropic/messages.h"
#include "coordinator/server/http/block_reply.h"
#include "coordinator/server/http/errors.h"

namespace ringlet::coordinator {
namespace {

// Clients drop a thinking block that has none. Nothing checks it.
constexpr const char* kSignature = "cmluZ2xldA==";

class MessagesReply final : public BlockReply {
 public:
  MessagesReply(Frontend& frontend, const JsonBody& body, std::string model,
                std::shared_ptr<HttpResponder> responder)
      : BlockReply(frontend, kMessagesPath, body, std::move(responder)), model_(std::move(model)) {}

 private:
  using enum Block::Kind;

  void BeginStream() override { Send({{"type", "message_start"}, {"message", Message()}}); }

  void OpenBlock() override {
    Json block = Worded(blocks().back());
    if (block.contains("signature")) block["signature"] = "";
    SendForBlock({{"type", "content_block_start"}, {"content_block", std::move(block)}});
  }

  void ExtendBlock(const std::string& text) override {
    switch (blocks().back().kind) {
      case kReasoning:
        return SendDelta("thinking_delta", "thinking", text);
      case kText:
        return SendDelta("text_delta", "text", text);
      case kCall:
        return SendDelta("input_json_delta", "partial_json", text);
    }
  }

  void CloseBlock() override {
    if (blocks().back().kind == kReasoning) SendDelta("signature_delta", "signature", kSignature);
    SendForBlock({{"type", "content_block_stop"}});
  }

  std::string Conclude() override {
    Json message = Message();
    const Ending& end = ending().value();
    message["stop_reason"] = end.reason == Ending::Reason::kLength      ? "max_tokens"
                             : end.reason == Ending::Reason::kToolCalls ? "tool_use"
                             : end.stop_string                          ? "stop_sequence"
                                                                        : "end_turn";
    if (message["stop_reason"] == "stop_sequence") message["stop_sequence"] = *end.stop_string;
    if (!streams()) return Dump(WithContent(std::move(message)));
    Send({{"type", "message_delta"},
          {"delta",
           {{"stop_reason", message["stop_reason"]}, {"stop_sequence", message["stop_sequence"]}}},
          {"usage", message["usage"]}});
    Send({{"type", "message_stop"}});
    return {};
  }

  void SendFailure(const HttpResponse& error) override { Send(Json::parse(error.body)); }

  // A call that broke off has no input to give, and an empty one would be run. So it becomes text.
  Json WithContent(Json message) const {
    bool calls = false;
    for (const Block& block : blocks()) {
      Json& worded = message["content"].emplace_back(Worded(block));
      if (block.kind != kCall) continue;
      try {
        worded["input"] = JsonBody(block.text).object();
        calls = true;
      } catch (const InputError&) {
        worded = Worded({.kind = kText, .text = block.name + " " + block.text});
      }
    }
    if (!calls && message["stop_reason"] == "tool_use") message["stop_reason"] = "end_turn";
    return message;
  }

  static Json Worded(const Block& block) {
    if (block.kind == kText) return {{"type", "text"}, {"text", block.text}};
    if (block.kind == kReasoning)
      return {{"type", "thinking"}, {"thinking", block.text}, {"signature", kSignature}};
    return {{"type", "tool_use"},
            {"id", "toolu_" + block.id},
            {"name", block.name},
            {"input", Json::object()}};
  }

  // Here input_tokens leaves out those that were cached.
  Json Message() const {
    return {{"id", id()},
            {"type", "message"},
            {"role", "assistant"},
            {"model", model_},
            {"content", Json::array()},
            {"stop_reason", nullptr},
            {"stop_sequence", nullptr},
            {"usage",
             {{"input_tokens", usage().prompt_tokens - usage().cached_tokens},
              {"cache_creation_input_tokens", 0},
              {"cache_read_input_tokens", usage().cached_tokens},
              {"output_tokens", usage().completion_tokens}}}};
  }

  void SendDelta(const char* type, const char* key, const std::string& text) {
    SendForBlock({{"type", "content_block_delta"}, {"delta", {{"type", type}, {key, text}}}});
  }

  void SendForBlock(Json event) {
    event["index"] = blocks().size() - 1;
    Send(event);
  }

  std::string model_;
};

}  // namespace

std::shared_ptr<JobListener> MakeMessagesReply(Frontend& frontend, const JsonBody& body,
                                               std::string model,
                                               std::shared_ptr<HttpResponder> responder) {
  return std::make_shared<MessagesReply>(frontend, body, std::move(model), std::move(responder));
}

}  // namespace ringlet::coordinator
