#include "cli/client.h"

#include "core/clock.h"
#include "core/error.h"
#include "proto/channel.h"
#include "ringlet/v1/inference.grpc.pb.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::cli {
namespace {

constexpr auto kPatience = std::chrono::seconds(10);

std::unique_ptr<v1::Inference::Stub> Dial(const proto::Contact& server) {
  const auto channel = proto::DialAsClient(server);
  const auto deadline = std::chrono::system_clock::now() + kPatience;
  for (auto state = channel->GetState(true); state != GRPC_CHANNEL_READY;
       state = channel->GetState(true)) {
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE || !channel->WaitForStateChange(state, deadline)) {
      throw Error(
          "No coordinator answers at {}. Start one with `ringlet serve`, or check --host and "
          "--grpc-port, and --ssl-ca-certs if it uses TLS.",
          server.address.ToString());
    }
  }
  return v1::Inference::NewStub(channel);
}

void Check(const grpc::Status& status, const proto::Contact& server) {
  if (status.error_code() == grpc::StatusCode::INVALID_ARGUMENT ||
      status.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
    throw InputError("{}", status.error_message());
  }
  if (!status.ok()) {
    throw Error("The request to {} failed: {}", server.address.ToString(), status.error_message());
  }
}

template <class Request, class Response>
using Method = grpc::Status (v1::Inference::Stub::*)(grpc::ClientContext*, const Request&,
                                                     Response*);

// Work that depends on the request's size gets no deadline. The channel's pings still find a
// server that has died.
template <class Request, class Response>
Response Call(const proto::Contact& server, Method<Request, Response> method,
              const Request& request, bool is_quick) {
  grpc::ClientContext context;
  proto::Authorize(context, server);
  if (is_quick) context.set_deadline(std::chrono::system_clock::now() + 2 * kPatience);
  Response response;
  Check((*Dial(server).*method)(&context, request, &response), server);
  return response;
}

}  // namespace

void PrintSpeed(const Generated& generated) {
  const auto& [whole, seconds_to_first_token, rate] = generated;
  fmt::print(stderr,
             "[prompt: {} tokens in {:.2f} s; answer: {} tokens at {:.1f} tokens/s; seed {}]\n",
             whole.prompt_token_ids_size(), seconds_to_first_token, whole.token_ids_size(), rate,
             whole.seed());
}

void RequireUtf8(const std::string& text, const std::string& what) {
  if (text::ValidUtf8Prefix(text) == text.size()) return;
  throw InputError("{} is not UTF-8. Convert it, for instance with iconv.", what);
}

v1::GenerateRequest Encode(const Completion& completion) {
  v1::GenerateRequest request;
  if (completion.text) {
    RequireUtf8(*completion.text, "The prompt");
    request.set_text(*completion.text);
  } else {
    request.mutable_token_ids()->mutable_ids()->Assign(completion.token_ids.begin(),
                                                       completion.token_ids.end());
  }
  if (completion.max_tokens) request.set_max_tokens(*completion.max_tokens);
  if (completion.temperature) request.set_temperature(*completion.temperature);
  if (completion.top_k) request.set_top_k(*completion.top_k);
  if (completion.top_p) request.set_top_p(*completion.top_p);
  if (completion.min_p) request.set_min_p(*completion.min_p);
  if (completion.seed) request.set_seed(*completion.seed);
  request.set_ignore_eos(completion.ignore_eos);
  request.set_prompt_logprobs(completion.prompt_logprobs);
  return request;
}

Generated RequestCompletion(const proto::Contact& server, const v1::GenerateRequest& request,
                            const std::function<void(const v1::GenerateResponse&)>& on_part,
                            const std::stop_token& stop) {
  const auto stub = Dial(server);
  grpc::ClientContext context;
  proto::Authorize(context, server);
  const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
  const TimePoint start = Clock::now();
  const auto stream = stub->Generate(&context, request);

  Generated generated;
  std::string text;
  std::string reasoning;
  for (v1::GenerateResponse response; stream->Read(&response);) {
    const int earlier_tokens = generated.whole.token_ids_size();
    if (earlier_tokens == 0) {
      generated.seconds_to_first_token = SecondsSince(start);
    } else if (response.token_ids_size() > 0) {
      generated.decode_tokens_per_second = (earlier_tokens + response.token_ids_size() - 1) /
                                           (SecondsSince(start) - generated.seconds_to_first_token);
    }
    generated.whole.MergeFrom(response);
    text += response.text();
    reasoning += response.reasoning();
    if (on_part) on_part(response);
  }
  if (const grpc::Status status = stream->Finish(); !stop.stop_requested()) Check(status, server);
  generated.whole.set_text(text);
  generated.whole.set_reasoning(reasoning);
  return generated;
}

v1::ScoreResponse RequestScore(const proto::Contact& server, const v1::ScoreRequest& request) {
  return Call(server, &v1::Inference::Stub::Score, request, /*is_quick=*/false);
}

v1::TokenIds RequestTokens(const proto::Contact& server, const std::string& text) {
  v1::TokenizeRequest request;
  request.set_text(text);
  return Call(server, &v1::Inference::Stub::Tokenize, request, /*is_quick=*/false);
}

v1::ModelResponse RequestModel(const proto::Contact& server) {
  return Call(server, &v1::Inference::Stub::Model, {}, /*is_quick=*/true);
}

v1::StatusResponse RequestStatus(const proto::Contact& server) {
  return Call(server, &v1::Inference::Stub::Status, {}, /*is_quick=*/true);
}

}  // namespace ringlet::cli
