#include <array>

#include "coordinator/server/frontend/frontend.h"
#include "coordinator/server/grpc/client_call.h"
#include "coordinator/server/grpc/guard.h"
#include "coordinator/server/grpc/job_codec.h"
#include "coordinator/server/grpc/packing.h"
#include "coordinator/server/grpc/services.h"
#include "coordinator/server/grpc/status_report.h"
#include "coordinator/server/security.h"
#include "core/units.h"
#include "ringlet/v1/inference.grpc.pb.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::coordinator {
namespace {

using Context = grpc::CallbackServerContext;
using Bytes = grpc::ByteBuffer;
using UnaryReactor = grpc::ServerUnaryReactor;

// What a waiting response takes beyond its bytes.
constexpr int64_t kResponseOverhead = 512;
// A prompt's token in a response, and again once that is packed.
constexpr int64_t kBytesPerReturnedToken = 8;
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

class GenerateStream final : public ClientCall, public JobListener {
 public:
  using ClientCall::ClientCall;

  int64_t BytesToKeep(const Accepted& accepted) const override {
    return kBytesPerReturnedToken * std::ssize(accepted.prompts[0]);
  }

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
    const Bytes bytes = Pack(response);
    Send(bytes, Reservation(budget(), kResponseOverhead + static_cast<int64_t>(bytes.Length())));
  }

  void OnComplete(const Usage&) override { Close(grpc::Status::OK); }
  void OnFailure(const Rejection& rejection) override { Close(StatusOf(rejection)); }

 private:
  v1::GenerateResponse next_;  // Holds what only the first response carries.
};

class ScoreCollector final : public JobListener {
 public:
  explicit ScoreCollector(std::shared_ptr<ClientCall> call) : call_(std::move(call)) {}

  int64_t BytesToKeep(const Accepted& accepted) const override {
    return kBytesPerReturnedToken * std::ssize(accepted.prompts[0]);
  }
  int64_t BytesToKeepOf(const Delta& delta) const override {
    int64_t bytes = 0;
    for (const Outcome& outcome : delta.scored)
      bytes += 16 + (outcome.top_logprobs.empty() ? 0 : 96 + 24 * std::ssize(outcome.top_logprobs));
    return bytes;
  }
  void OnAccepted(const Accepted& accepted) override {
    response_.mutable_token_ids()->Assign(accepted.prompts[0].begin(), accepted.prompts[0].end());
  }
  void OnDelta(Delta delta, const Usage&) override { Write(delta, response_); }
  void OnComplete(const Usage& usage) override {
    response_.set_cached_tokens(usage.cached_tokens);
    call_->Answer(response_);
  }
  void OnFailure(const Rejection& rejection) override { call_->Close(StatusOf(rejection)); }

 private:
  std::shared_ptr<ClientCall> call_;
  v1::ScoreResponse response_;
};

UnaryReactor* FinishNow(Context* context, const grpc::Status& status) {
  UnaryReactor* reactor = context->DefaultReactor();
  reactor->Finish(status);
  return reactor;
}

UnaryReactor* AnswerNow(Context* context, Bytes* out, const google::protobuf::Message& response) {
  *out = Pack(response);
  return FinishNow(context, grpc::Status::OK);
}

// Every method takes and gives bytes; packing.h says why.
using Rpcs = v1::Inference;
using RawService = Rpcs::WithRawCallbackMethod_Abort<
    Rpcs::WithRawCallbackMethod_Model<Rpcs::WithRawCallbackMethod_Status<Rpcs::Service>>>;

class InferenceService final : public RawService {
 public:
  InferenceService(Frontend& frontend, std::atomic<int>& open_calls, ApiKeys api_keys)
      : frontend_(frontend), open_calls_(open_calls), api_keys_(std::move(api_keys)) {
    Route<v1::GenerateRequest, GenerateStream>(
        "Generate", [this](const auto& in, const auto& stream, TimePoint arrived) {
          Start(in, arrived, stream, stream->gone());
        });
    Route<v1::ScoreRequest>("Score", [this](const auto& in, const auto& call, TimePoint arrived) {
      Start(in, arrived, std::make_shared<ScoreCollector>(call), call->gone());
    });
    Route<v1::TokenizeRequest>("Tokenize", [this](const auto& in, const auto& call, TimePoint) {
      v1::TokenIds response;
      for (const int32_t id : frontend_.Tokenize(ReadPrompt(in))) response.add_ids(id);
      call->Answer(response);
    });
    Route<v1::TokenIds>("Detokenize", [this](const auto& in, const auto& call, TimePoint) {
      v1::DetokenizeResponse response;
      response.set_text(frontend_.Detokenize(std::vector(in.ids().begin(), in.ids().end())));
      call->Answer(response);
    });
  }

  // It waits in no queue and needs no budget, since it is how a client makes room.
  UnaryReactor* Abort(Context* context, const Bytes* request, Bytes* out) override {
    if (!Shows(*context, api_keys_)) return FinishNow(context, Unauthenticated());
    v1::AbortRequest in;
    if (request->Length() <= 16 * kKiB) {
      if (const auto rejection = Attempt([&] { Unpack(TakeBytes(request), in); }))
        return FinishNow(context, StatusOf(*rejection));
    }
    if (frontend_.Abort(in.request_id())) return AnswerNow(context, out, v1::AbortResponse());
    return FinishNow(context, {grpc::StatusCode::NOT_FOUND,
                               "No open request has that request_id. It may have ended."});
  }

  UnaryReactor* Model(Context* context, const Bytes*, Bytes* out) override {
    if (!Shows(*context, api_keys_)) return FinishNow(context, Unauthenticated());
    return AnswerNow(context, out, ReportModel(frontend_));
  }

  UnaryReactor* Status(Context* context, const Bytes*, Bytes* out) override {
    if (!Shows(*context, api_keys_)) return FinishNow(context, Unauthenticated());
    return AnswerNow(context, out, ReportStatus(frontend_));
  }

 private:
  // A request that waits its turn. A cancelled call takes its own copy with it.
  struct Packed {
    Reservation memory;
    grpc::Slice bytes;
  };

  // Has `task(request, call, arrived)` answer a method whose requests may be large.
  template <class Message, class Call = ClientCall, class Task>
  void Route(const char* method, const Task& task) {
    const auto begin = [this, task](Context* context) {
      const auto call = std::make_shared<Call>(frontend_.memory());
      call->KeepAlive(call);
      if (Shows(*context, api_keys_)) {
        intake_->Take(call, [this, call, task](const Bytes* request) {
          Offload<Message>(call, request, [call, task, arrived = Clock::now()](const Message& in) {
            task(in, call, arrived);
          });
        });
      } else {
        call->Close(Unauthenticated());
      }
      return call.get();
    };
    const int index = Message::descriptor()
                          ->file()
                          ->pool()
                          ->FindServiceByName(Rpcs::service_full_name())
                          ->FindMethodByName(method)
                          ->index();
    MarkMethodStreamed(index, nullptr);
    MarkMethodRawCallback(index, new grpc::internal::CallbackBidiHandler<Bytes, Bytes>(begin));
  }

  template <class Message>
  void Offload(const std::shared_ptr<ClientCall>& call, const Bytes* request,
               const std::function<void(const Message&)>& task) {
    ++open_calls_;
    call->on_done = [this] { --open_calls_; };
    const auto fail = [call](const Rejection& rejection) { call->Close(StatusOf(rejection)); };
    const auto size = static_cast<int64_t>(request->Length());
    const auto packed = std::make_shared<Packed>(Packed{Reservation(frontend_.memory())});
    if (const auto rejection = Attempt([&] { packed->memory.Grow(size); })) return fail(*rejection);
    packed->bytes = TakeBytes(request);
    frontend_.Offload(
        {}, {reinterpret_cast<const char*>(packed->bytes.begin()), packed->bytes.size()},
        [call, task, packed] {
          if (call->gone().stop_requested()) return;
          Message in;
          Unpack(packed->bytes, in);
          task(in);
        },
        fail);
  }

  void Start(const auto& request, TimePoint arrived, std::shared_ptr<JobListener> listener,
             const std::stop_token& gone) {
    Job job = ReadJob(request, frontend_.model().defaults.sampling);
    job.arrived = arrived;
    frontend_.Generate(std::move(job), std::move(listener), gone);
  }

  Frontend& frontend_;
  std::atomic<int>& open_calls_;
  ApiKeys api_keys_;
  std::shared_ptr<Intake> intake_ = std::make_shared<Intake>();
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(Frontend& frontend,
                                                    std::atomic<int>& open_calls,
                                                    ApiKeys api_keys) {
  return std::make_unique<InferenceService>(frontend, open_calls, std::move(api_keys));
}

}  // namespace ringlet::coordinator
