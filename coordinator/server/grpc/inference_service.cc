#include <array>

#include "coordinator/server/frontend/frontend.h"
#include "coordinator/server/grpc/guard.h"
#include "coordinator/server/grpc/job_codec.h"
#include "coordinator/server/grpc/outgoing_stream.h"
#include "coordinator/server/grpc/services.h"
#include "coordinator/server/grpc/status_report.h"
#include "coordinator/server/grpc/unary_call.h"
#include "coordinator/server/security.h"
#include "core/units.h"
#include "ringlet/v1/inference.grpc.pb.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::coordinator {
namespace {

using Context = grpc::CallbackServerContext;
using StreamReactor = grpc::ServerWriteReactor<v1::GenerateResponse>;
using UnaryReactor = grpc::ServerUnaryReactor;

// Responses that may wait for one client, beyond what the connection buffers.
constexpr size_t kMaxUnreadResponses = 4096;
constexpr int64_t kMaxUnpackedBytes = 64 * kMiB;
// The message travels as a header, of which clients take only a few kilobytes.
constexpr size_t kMaxCauseBytes = 2000;

grpc::Status StatusOf(const Rejection& rejection) {
  constexpr std::array kCodes = {
      grpc::StatusCode::INVALID_ARGUMENT, grpc::StatusCode::NOT_FOUND,
      grpc::StatusCode::UNAVAILABLE,      grpc::StatusCode::RESOURCE_EXHAUSTED,
      grpc::StatusCode::ABORTED,          grpc::StatusCode::INTERNAL};
  static_assert(kCodes.size() == kRejectionNames.size());
  const std::string cause = rejection.cause.substr(0, kMaxCauseBytes);
  return {kCodes.at(static_cast<size_t>(rejection.kind)),
          cause.substr(0, text::ValidUtf8Prefix(cause))};
}

grpc::Status Unauthenticated() { return {grpc::StatusCode::UNAUTHENTICATED, kWrongApiKey}; }

class GenerateStream final : public OutgoingStream<StreamReactor, v1::GenerateResponse>,
                             public JobListener {
 public:
  GenerateStream() : OutgoingStream(kMaxUnreadResponses) {}

  std::stop_token gone() const { return gone_.get_token(); }

  void OnAccepted(const Accepted& accepted) override {
    next_.mutable_prompt_token_ids()->Assign(accepted.prompts[0].begin(),
                                             accepted.prompts[0].end());
    next_.set_seed(accepted.seed);
    next_.set_request_id(accepted.id);
  }

  void OnDelta(Delta delta, const Usage& usage) override {
    v1::GenerateResponse response = std::exchange(next_, {});
    if (!response.request_id().empty()) response.set_cached_tokens(usage.cached_tokens);
    coordinator::Write(delta, response);
    Send(std::move(response));
  }

  void OnComplete(const Usage&) override { Close(grpc::Status::OK); }
  void OnFailure(const Rejection& rejection) override { Close(StatusOf(rejection)); }

 private:
  void OnAbandoned() override { gone_.request_stop(); }

  std::stop_source gone_;
  v1::GenerateResponse next_;  // Holds what only the first response carries.
};

class ScoreCollector final : public JobListener {
 public:
  explicit ScoreCollector(std::shared_ptr<UnaryCall<v1::ScoreResponse>> call)
      : call_(std::move(call)) {}

  void OnAccepted(const Accepted& accepted) override {
    response_.mutable_token_ids()->Assign(accepted.prompts[0].begin(), accepted.prompts[0].end());
  }
  void OnDelta(Delta delta, const Usage&) override { Write(delta, response_); }
  void OnComplete(const Usage& usage) override {
    response_.set_cached_tokens(usage.cached_tokens);
    call_->Answer(std::move(response_));
  }
  void OnFailure(const Rejection& rejection) override { call_->Close(StatusOf(rejection)); }

 private:
  std::shared_ptr<UnaryCall<v1::ScoreResponse>> call_;
  v1::ScoreResponse response_;
};

UnaryReactor* FinishNow(Context* context, const grpc::Status& status = grpc::Status::OK) {
  UnaryReactor* reactor = context->DefaultReactor();
  reactor->Finish(status);
  return reactor;
}

class InferenceService final : public v1::Inference::CallbackService {
 public:
  InferenceService(Frontend& frontend, std::atomic<int>& open_calls, std::string api_key)
      : frontend_(frontend), open_calls_(open_calls), api_key_(std::move(api_key)) {}

  StreamReactor* Generate(Context* context, const v1::GenerateRequest* request) override {
    const auto stream = std::make_shared<GenerateStream>();
    stream->KeepAlive(stream);
    return Offload(*context, stream, *request,
                   [this, stream, arrived = Clock::now()](const auto& in) {
                     Start(in, arrived, stream, stream->gone());
                   });
  }

  UnaryReactor* Score(Context* context, const v1::ScoreRequest* request,
                      v1::ScoreResponse* out) override {
    const auto call = UnaryCall<v1::ScoreResponse>::Make(out);
    return Offload(*context, call, *request, [this, call, arrived = Clock::now()](const auto& in) {
      Start(in, arrived, std::make_shared<ScoreCollector>(call), call->gone());
    });
  }

  UnaryReactor* Tokenize(Context* context, const v1::TokenizeRequest* request,
                         v1::TokenIds* out) override {
    const auto call = UnaryCall<v1::TokenIds>::Make(out);
    return Offload(*context, call, *request, [this, call](const auto& in) {
      v1::TokenIds response;
      for (const int32_t id : frontend_.Tokenize(ReadPrompt(in))) response.add_ids(id);
      call->Answer(std::move(response));
    });
  }

  UnaryReactor* Detokenize(Context* context, const v1::TokenIds* request,
                           v1::DetokenizeResponse* out) override {
    const auto call = UnaryCall<v1::DetokenizeResponse>::Make(out);
    return Offload(*context, call, *request, [this, call](const auto& in) {
      v1::DetokenizeResponse response;
      response.set_text(frontend_.Detokenize(std::vector(in.ids().begin(), in.ids().end())));
      call->Answer(std::move(response));
    });
  }

  UnaryReactor* Abort(Context* context, const v1::AbortRequest* request,
                      v1::AbortResponse*) override {
    if (!Shows(*context, api_key_)) return FinishNow(context, Unauthenticated());
    if (frontend_.Abort(request->request_id())) return FinishNow(context);
    return FinishNow(context, {grpc::StatusCode::NOT_FOUND,
                               "No open request has that request_id. It may have ended."});
  }

  UnaryReactor* Model(Context* context, const v1::ModelRequest*, v1::ModelResponse* out) override {
    if (!Shows(*context, api_key_)) return FinishNow(context, Unauthenticated());
    *out = ReportModel(frontend_);
    return FinishNow(context);
  }

  UnaryReactor* Status(Context* context, const v1::StatusRequest*,
                       v1::StatusResponse* out) override {
    if (!Shows(*context, api_key_)) return FinishNow(context, Unauthenticated());
    *out = ReportStatus(frontend_);
    return FinishNow(context);
  }

 private:
  // The request is copied, because a cancelled call takes its own with it.
  template <class Call, class Message, class Task>
  Call* Offload(const Context& context, const std::shared_ptr<Call>& call, const Message& request,
                const Task& task) {
    ++open_calls_;
    call->on_done = [this] { --open_calls_; };
    if (!Shows(context, api_key_)) {
      call->Close(Unauthenticated());
      return call.get();
    }
    const auto fail = [call](const Rejection& rejection) { call->Close(StatusOf(rejection)); };
    const auto bytes = static_cast<int64_t>(request.SpaceUsedLong());
    if (bytes > kMaxUnpackedBytes) {
      fail({{},
            Rejection::Kind::kInvalid,
            fmt::format("The request unpacks to more than {}. Send less.",
                        FormatBytes(kMaxUnpackedBytes))});
      return call.get();
    }
    frontend_.Offload(
        bytes,
        [call, task, in = std::make_shared<const Message>(request)] {
          if (!call->gone().stop_requested()) task(*in);
        },
        fail);
    return call.get();
  }

  void Start(const auto& request, TimePoint arrived, std::shared_ptr<JobListener> listener,
             const std::stop_token& gone) {
    Job job = ReadJob(request, frontend_.model().defaults.sampling);
    job.arrived = arrived;
    frontend_.Generate(job, std::move(listener), gone);
  }

  Frontend& frontend_;
  std::atomic<int>& open_calls_;
  std::string api_key_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(Frontend& frontend,
                                                    std::atomic<int>& open_calls,
                                                    std::string api_key) {
  return std::make_unique<InferenceService>(frontend, open_calls, std::move(api_key));
}

}  // namespace ringlet::coordinator
