#include <ctime>
#include <set>

#include "coordinator/server/frontend/memory_costs.h"
#include "coordinator/server/http/block_reply.h"
#include "coordinator/server/responses/responses.h"

namespace ringlet::coordinator {
namespace {

// What a response repeats of its request.
Json Envelope(const JsonBody& body, const Job& job, std::string model) {
  // An id gives access to the stored conversation, so a client cannot choose it.
  Json response = {{"id", RandomId(RandomId("resp_"))},
                   {"object", "response"},
                   {"created_at", std::time(nullptr)},
                   {"model", std::move(model)},
                   {"status", "in_progress"},
                   {"error", nullptr},
                   {"incomplete_details", nullptr},
                   {"output", Json::array()},
                   {"usage", nullptr},
                   {"temperature", job.sampling.temperature},
                   {"top_p", job.sampling.top_p},
                   {"parallel_tool_calls", !job.single_tool_call},
                   {"store", true},
                   {"tool_choice", "auto"},
                   {"tools", Json::array()},
                   {"metadata", Json::object()}};
  for (const char* key :
       {"store", "tool_choice", "tools", "metadata", "instructions", "text", "reasoning",
        "max_output_tokens", "previous_response_id", "temperature", "top_p"}) {
    if (body[key] || !response.contains(key)) response[key] = body[key].json();
  }
  return response;
}

class ResponsesReply final : public BlockReply {
 public:
  ResponsesReply(Frontend& frontend, const JsonBody& body, ResponsesRequest& request,
                 std::string model, std::shared_ptr<ResponseStore> store,
                 std::shared_ptr<HttpResponder> responder)
      : BlockReply(frontend, "/v1/responses", body, std::move(responder)),
        response_(Envelope(body, request.job, std::move(model))),
        history_(std::move(request.history)),
        store_(std::move(store)) {
    for (const Field& tool : body["tools"].Items()) {
      if (tool["type"].json() == "namespace") namespaces_.insert(tool["name"].RequiredText());
    }
  }

  int64_t BytesToKeep(const Accepted&) const override {
    return CostToParse(Dump(response_)) + 3 * std::ssize(history_);
  }

 private:
  using enum Block::Kind;

  void BeginStream() override {
    for (const char* type : {"response.created", "response.in_progress"})
      SendNumbered({{"type", type}, {"response", response_}});
  }

  void OpenBlock() override {
    const Block& block = blocks().back();
    Json item = Item(block, "in_progress");
    if (block.kind != kCall) item["content"].clear();
    SendForItem("response.output_item.added", {{"item", std::move(item)}});
    if (block.kind != kCall) SendForPart("response.content_part.added", {{"part", Part(block)}});
  }

  void ExtendBlock(const std::string& text) override { SendText(".delta", "delta", text); }

  void CloseBlock() override {
    const Block& block = blocks().back();
    SendText(".done", block.kind == kCall ? "arguments" : "text", block.text);
    if (block.kind != kCall) SendForPart("response.content_part.done", {{"part", Part(block)}});
    SendForItem("response.output_item.done", {{"item", Item(block, StatusOf(block))}});
  }

  std::string Conclude() override {
    response_["status"] = cut() ? "incomplete" : "completed";
    if (cut()) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    for (const Block& block : blocks()) response_["output"].push_back(Item(block, StatusOf(block)));
    response_["usage"] = {{"input_tokens", usage().prompt_tokens},
                          {"input_tokens_details",
                           {{"cached_tokens", usage().cached_tokens}, {"cache_write_tokens", 0}}},
                          {"output_tokens", usage().completion_tokens},
                          {"output_tokens_details", {{"reasoning_tokens", reasoning_tokens()}}},
                          {"total_tokens", usage().prompt_tokens + usage().completion_tokens}};
    std::string body = Dump(response_);
    if (!history_.empty()) Store(body);
    if (streams())
      SendNumbered({{"type", cut() ? "response.incomplete" : "response.completed"},
                    {"response", response_}});
    return body;
  }

  // The two lists are joined as text, which spares parsing the history again.
  void Store(const std::string& body) {
    Json turn = Json::array();
    AddItems(Field(response_["output"], "output"), turn);
    if (!turn.empty()) history_.replace(history_.size() - 1, 1, "," + Dump(turn).substr(1));
    history_.shrink_to_fit();
    store_->Put({response_["id"].get<std::string>(), std::move(history_), body});
  }

  void SendFailure(const HttpResponse& error) override {
    response_["status"] = "failed";
    response_["error"] = {{"code", error.status == 429   ? "rate_limit_exceeded"
                                   : error.status == 400 ? "invalid_prompt"
                                                         : "server_error"},
                          {"message", Json::parse(error.body)["error"]["message"]}};
    SendNumbered({{"type", "response.failed"}, {"response", response_}});
  }

  bool cut() const { return ending() && ending()->reason == Ending::Reason::kLength; }
  const char* StatusOf(const Block& block) const {
    return cut() && &block == &blocks().back() ? "incomplete" : "completed";
  }

  static std::string IdOf(const Block& block) {
    return (block.kind == kCall ? "fc_" : block.kind == kText ? "msg_" : "rs_") + block.id;
  }

  static Json Part(const Block& block) {
    if (block.kind == kReasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
    return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}};
  }

  Json Item(const Block& block, const char* status) const {
    Json item = {{"id", IdOf(block)}, {"status", status}};
    if (block.kind != kCall) {
      item.update(block.kind == kText ? Json{{"type", "message"}, {"role", "assistant"}}
                                      : Json{{"type", "reasoning"}, {"summary", Json::array()}});
      item["content"].push_back(Part(block));
      return item;
    }
    item.update({{"type", "function_call"},
                 {"call_id", "call_" + block.id},
                 {"name", block.name},
                 {"arguments", block.text}});
    const size_t end = block.name.rfind(kNamespaceSeparator);
    if (end != std::string::npos && namespaces_.contains(block.name.substr(0, end))) {
      item["namespace"] = block.name.substr(0, end);
      item["name"] = block.name.substr(end + kNamespaceSeparator.size());
    }
    return item;
  }

  void SendText(const std::string& stage, const char* key, const std::string& text) {
    const Block& block = blocks().back();
    Json event = Json::object({{key, text}});
    if (block.kind == kReasoning) return SendForPart("response.reasoning_text" + stage, event);
    if (block.kind == kText) {
      event["logprobs"] = Json::array();
      return SendForPart("response.output_text" + stage, event);
    }
    event["item_id"] = IdOf(block);
    if (stage == ".done") event["name"] = Item(block, "")["name"];
    SendForItem("response.function_call_arguments" + stage, event);
  }

  void SendForPart(const std::string& type, Json event) {
    event.update({{"item_id", IdOf(blocks().back())}, {"content_index", 0}});
    SendForItem(type, event);
  }

  void SendForItem(const std::string& type, const Json& members) {
    Json event = {{"type", type}, {"output_index", blocks().size() - 1}};
    event.update(members);
    SendNumbered(std::move(event));
  }

  void SendNumbered(Json event) {
    event["sequence_number"] = events_++;
    Send(event);
  }

  Json response_;
  std::string history_;
  std::shared_ptr<ResponseStore> store_;
  std::set<std::string> namespaces_;
  int64_t events_ = 0;
};

}  // namespace

std::shared_ptr<JobListener> MakeResponsesReply(Frontend& frontend, const JsonBody& body,
                                                ResponsesRequest& request, std::string model,
                                                std::shared_ptr<ResponseStore> store,
                                                std::shared_ptr<HttpResponder> responder) {
  return std::make_shared<ResponsesReply>(frontend, body, request, std::move(model),
                                          std::move(store), std::move(responder));
}

}  // namespace ringlet::coordinator
