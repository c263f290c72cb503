#include "coordinator/server/http/routes.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <unordered_map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "coordinator/server/anthropic/messages.h"
#include "coordinator/server/http/errors.h"
#include "coordinator/server/http/screen.h"
#include "coordinator/server/openai/reply.h"
#include "coordinator/server/page/files.h"
#include "coordinator/server/page/status.h"
#include "coordinator/server/responses/responses.h"
#include "coordinator/server/security.h"
#include "core/os/host.h"

namespace ringlet::coordinator {
namespace {

constexpr std::string_view kOneModel = "/v1/models/";
constexpr std::string_view kOneResponse = "/v1/responses/";

struct Call {
  Frontend& frontend;
  std::shared_ptr<ResponseStore> responses;
  HttpRequest request;
  std::shared_ptr<HttpResponder> responder;
  TimePoint arrived;
  bool trusted;  // It has shown the key, or there is none.

  void Answer(const Json& body, int status = 200) const {
    responder->Respond({status, Dump(body)});
  }

  void Generate(Job job, std::string_view id_prefix, std::shared_ptr<JobListener> listener) const {
    job.arrived = arrived;
    job.id_may_repeat = job.id.empty();
    if (job.id.empty()) job.id = fmt::format("{}{}", id_prefix, request.id);
    frontend.Generate(std::move(job), std::move(listener), responder->gone());
  }
  const Sampling& defaults() const { return frontend.model().defaults.sampling; }
};

// The name that a client gave, or the usual one if it gave none.
std::string CheckedModel(const Frontend& frontend, const std::optional<std::string>& asked) {
  const std::vector<std::string>& names = frontend.model_names();
  if (!asked || asked->empty()) return names.front();
  if (std::ranges::count(names, *asked) > 0) return *asked;
  throw NotFound("model", "is {}, which is not served here. Give {}.", Dump(asked->substr(0, 200)),
                 Dump(names.front()));
}

Json MaxModelLen(const Frontend& frontend) {
  const std::optional<int64_t> tokens = frontend.MaxModelLen();
  return tokens ? Json(*tokens) : Json();
}

Json DescribeModel(const Frontend& frontend, const std::string& name) {
  static const std::time_t kCreated = std::time(nullptr);
  return {{"id", name},
          {"object", "model"},
          {"created", kCreated},
          {"owned_by", "ringlet"},
          {"root", frontend.model().name},
          {"max_model_len", MaxModelLen(frontend)}};
}

void Generate(const Call& call, OpenAiRequest (*read)(const JsonBody&, const Sampling& defaults)) {
  const JsonBody body(call.request.body);
  std::string model = CheckedModel(call.frontend, body["model"].Text());
  OpenAiRequest request = read(body, call.defaults());
  auto reply = MakeOpenAiReply(call.frontend, request, std::move(model), call.responder);
  call.Generate(std::move(request.job), request.style.chat ? "chatcmpl-" : "cmpl-",
                std::move(reply));
}

void CreateMessage(const Call& call) {
  const JsonBody body(call.request.body);
  std::string model = CheckedModel(call.frontend, body["model"].Text());
  call.Generate(ReadMessagesJob(body, call.defaults()), "msg_",
                MakeMessagesReply(call.frontend, body, std::move(model), call.responder));
}

void CountTokens(const Call& call) {
  const JsonBody body(call.request.body);
  CheckedModel(call.frontend, body["model"].Text());
  call.Answer({{"input_tokens", call.frontend.Tokenize(ReadMessages(body)).size()}});
}

void CreateResponse(const Call& call) {
  const JsonBody body(call.request.body);
  std::string model = CheckedModel(call.frontend, body["model"].Text());
  ResponsesRequest request = ReadResponsesRequest(body, call.frontend, *call.responses);
  auto reply = MakeResponsesReply(call.frontend, body, request, std::move(model), call.responses,
                                  call.responder);
  call.Generate(std::move(request.job), "resp_", std::move(reply));
}

void ShowResponse(const Call& call) {
  const std::string id = call.request.path.substr(kOneResponse.size());
  call.responder->Respond({.body = call.responses->Get(id, "response_id")->response});
}

void DeleteResponse(const Call& call) {
  const std::string id = call.request.path.substr(kOneResponse.size());
  call.responses->Get(id, "response_id");
  call.responses->Erase(id);
  call.Answer({{"id", id}, {"object", "response"}, {"deleted", true}});
}

void AppendSpellings(const text::Tokenizer& tokenizer, std::span<const int32_t> tokens,
                     std::string& answer) {
  std::unordered_map<int32_t, std::string> quoted;
  answer += R"(,"token_strs":[)";
  for (const char* comma = ""; const int32_t token : tokens) {
    std::string& spelling = quoted[token];
    if (spelling.empty()) spelling = Dump(tokenizer.TokenSpelling(token));
    answer.append(std::exchange(comma, ",")).append(spelling);
  }
  answer += ']';
}

void Tokenize(const Call& call) {
  const JsonBody body(call.request.body);
  CheckedModel(call.frontend, body["model"].Text());
  const bool spelled = body["return_token_strs"].Flag().value_or(false);
  const std::vector<int32_t> tokens = call.frontend.Tokenize(ReadTextOrChat(body));
  // Written as text, since a tree of JSON values would take five times the memory.
  const Reservation scratch(call.frontend.memory(), (spelled ? 48 : 24) * std::ssize(tokens));
  std::string answer =
      fmt::format(R"({{"count":{},"max_model_len":{},"tokens":[{}])", tokens.size(),
                  Dump(MaxModelLen(call.frontend)), fmt::join(tokens, ","));
  if (spelled) AppendSpellings(call.frontend.model().tokenizer, tokens, answer);
  answer += '}';
  call.responder->Respond({.body = std::move(answer)});
}

void Detokenize(const Call& call) {
  const JsonBody body(call.request.body);
  CheckedModel(call.frontend, body["model"].Text());
  if (!body["tokens"]) body["tokens"].Refuse("a list of token ids");
  call.Answer({{"prompt", call.frontend.Detokenize(body["tokens"].TokenIds())}});
}

void ListModels(const Call& call) {
  Json models = Json::array();
  for (const std::string& name : call.frontend.model_names())
    models.push_back(DescribeModel(call.frontend, name));
  call.Answer({{"object", "list"}, {"data", std::move(models)}});
}

void ShowModel(const Call& call) {
  std::string name = call.request.path.substr(kOneModel.size());
  for (const std::string_view slash : {"%2F", "%2f"}) {
    for (size_t at = 0; (at = name.find(slash, at)) != std::string::npos;)
      name.erase(at, slash.size() - 1)[at] = '/';
  }
  call.Answer(DescribeModel(call.frontend, CheckedModel(call.frontend, name)));
}

void Health(const Call& call) {
  if (call.frontend.draining())
    return call.Answer({{"state", "draining"}, {"reason", "The server is stopping."}}, 503);
  const ClusterView view = call.frontend.switchboard().Snapshot().first;
  // A reason names hosts, processes and files.
  const bool hidden = !call.trusted && !view.reason.empty();
  call.Answer({{"state", NameOf(view.phase)},
               {"reason", hidden ? "Send the API key to be told." : view.reason}},
              view.phase == ClusterView::Phase::kServing ? 200 : 503);
}

void Scrape(const Call& call) {
  call.responder->Respond(
      {200, call.frontend.Scrape(), "text/plain; version=0.0.4; charset=utf-8"});
}

void ShowStatus(const Call& call) {
  call.responder->Respond(
      {.body = Dump(DescribeCluster(call.frontend)), .headers = "Cache-Control: no-store\r\n"});
}

struct Route {
  const char* method;
  std::string_view path;
  void (*serve)(const Call&);
  bool at_once = false;  // On the server's thread, so that no queue delays it.
};

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/v1/chat/completions", [](const Call& call) { Generate(call, ReadChatCompletion); }},
    {"POST", "/v1/completions", [](const Call& call) { Generate(call, ReadCompletion); }},
    {"POST", kMessagesPath, CreateMessage},
    {"POST", "/v1/messages/count_tokens", CountTokens},
    {"POST", "/v1/responses", CreateResponse},
    {"GET", kOneResponse, ShowResponse},
    {"DELETE", kOneResponse, DeleteResponse},
    {"POST", "/tokenize", Tokenize},
    {"POST", "/detokenize", Detokenize},
    {"GET", "/v1/models", ListModels},
    {"GET", kOneModel, ShowModel},
    {"GET", "/health", Health, true},
    {"GET", "/metrics", Scrape, true},
    {"GET", "/status", ShowStatus, true},
    {"GET", "/version", [](const Call& call) { call.Answer({{"version", Version()}}); }, true},
});

bool Matches(const Route& route, std::string_view path) {
  return route.path.ends_with('/') ? path.starts_with(route.path) : path == route.path;
}

// It speaks of the base URL only where that explains it.
std::string ExplainUnknown(const std::string& path) {
  const auto known = [](const std::string& other) {
    return std::ranges::any_of(kRoutes, [&](const Route& route) { return Matches(route, other); });
  };
  const char* remedy = "docs/api.md lists those that Ringlet has.";
  if (known("/v1" + path)) remedy = "OpenAI clients need a base URL that ends in /v1.";
  if (path.starts_with("/v1/") && known(path.substr(3))) remedy = "Leave /v1 out of the base URL.";
  return fmt::format("There is no route {}. {}", Dump(path.substr(0, 200)), remedy);
}

void Serve(Frontend& frontend, const Security& security,
           const std::shared_ptr<ResponseStore>& responses, HttpRequest request,
           const std::shared_ptr<HttpResponder>& responder) {
  if (request.method == "GET" && IsPageFile(request.path))
    return responder->Respond(PageFileResponse(request.path));
  const Route* route = nullptr;
  for (const Route& each : kRoutes) {
    if (Matches(each, request.path) && (route == nullptr || request.method == each.method))
      route = &each;
  }
  if (route == nullptr)
    return responder->Respond(RefuseRequest(request.path, 404, ExplainUnknown(request.path)));
  if (request.method != route->method) {
    HttpResponse response =
        RefuseRequest(request.path, 405, fmt::format("Use {} for {}.", route->method, route->path));
    response.allow = route->method;
    return responder->Respond(std::move(response));
  }
  const bool trusted = ShowsKey(security, request);
  const auto call = std::make_shared<Call>(
      Call{frontend, responses, std::move(request), responder, Clock::now(), trusted});
  if (route->at_once) return route->serve(*call);
  frontend.Offload(
      call->request.id, call->request.body,
      [route, call] {
        if (!call->responder->gone().stop_requested()) route->serve(*call);
      },
      [responder, route](const Rejection& rejection) {
        responder->Respond(ErrorResponse(route->path, rejection));
      });
}

}  // namespace

HttpServer::Handler MakeRoutes(Frontend& frontend, const Security& security) {
  return {std::bind_front(Serve, std::ref(frontend), security,
                          std::make_shared<ResponseStore>(frontend.memory()->limit())),
          RefuseRequest, std::bind_front(Screen, security)};
}

}  // namespace ringlet::coordinator
