#include "worker/coordinator_stream.h"

#include <mutex>

#include "core/error.h"
#include "proto/channel.h"
#include "proto/envelope.h"
#include "ringlet/v1/cluster.grpc.pb.h"

namespace ringlet::worker {

struct CoordinatorStream::State {
  proto::Contact coordinator;
  std::mutex mutex;
  grpc::ClientReaderWriter<v1::WorkerMessage, v1::CoordinatorMessage>* open = nullptr;
};

CoordinatorStream::CoordinatorStream(proto::Contact coordinator)
    : state_(std::make_unique<State>()) {
  state_->coordinator = std::move(coordinator);
}

CoordinatorStream::~CoordinatorStream() = default;

CoordinatorStream::Ending CoordinatorStream::Attend(
    const proto::Hello& hello, const std::function<bool(proto::CoordinatorMessage)>& receive,
    const std::stop_token& stop) {
  const auto stub = v1::Cluster::NewStub(proto::DialCoordinator(state_->coordinator));
  grpc::ClientContext context;
  proto::Authorize(context, state_->coordinator);
  const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
  const auto stream = stub->Join(&context);
  const auto set_open = [&](decltype(State::open) open) {
    const std::lock_guard lock(state_->mutex);
    state_->open = open;
  };

  Ending ending{.joined = stream->Write(proto::Encode(proto::WorkerMessage{0, hello}))};
  set_open(stream.get());
  for (v1::CoordinatorMessage message; stream->Read(&message);) {
    try {
      if (!receive(proto::Decode(message))) context.TryCancel();
    } catch (const Error& error) {
      ending.cause = error.what();
      context.TryCancel();
    }
  }
  set_open(nullptr);

  const grpc::Status status = stream->Finish();
  ending.refused = status.error_code() == grpc::StatusCode::FAILED_PRECONDITION ||
                   status.error_code() == grpc::StatusCode::UNAUTHENTICATED;
  if (ending.cause.empty()) ending.cause = status.error_message();
  return ending;
}

void CoordinatorStream::Send(const proto::WorkerMessage& message) {
  const std::lock_guard lock(state_->mutex);
  if (state_->open != nullptr)
    state_->open->Write(proto::Encode(message));  // Attend sees any failure.
}

}  // namespace ringlet::worker
