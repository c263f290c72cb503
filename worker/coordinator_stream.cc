#include "worker/coordinator_stream.h"

#include <mutex>

#include "core/error.h"
#include "proto/channel.h"
#include "proto/envelope.h"
#include "ringlet/v1/cluster.grpc.pb.h"

namespace ringlet::worker {
namespace {

// Why TLS itself failed, as opposed to the connection under it; otherwise null. gRPC has one status
// for both, so this goes by OpenSSL's words in the message.
const char* TlsFault(const std::string& message) {
  if (message.find("certificate verify failed") != std::string::npos)
    return proto::kWrongClusterToken;
  if (message.find("wrong version number") == std::string::npos) return nullptr;
  return "That port does not speak TLS. Give --join the coordinator's --grpc-port, and run one "
         "version of Ringlet everywhere.";
}

}  // namespace

struct CoordinatorStream::State {
  Address address;
  proto::ClusterTls tls;
  std::mutex mutex;
  grpc::ClientReaderWriter<v1::WorkerMessage, v1::CoordinatorMessage>* open = nullptr;
};

CoordinatorStream::CoordinatorStream(const proto::Contact& coordinator)
    : state_(std::make_unique<State>()) {
  state_->address = coordinator.address;
  state_->tls = proto::DeriveClusterTls(coordinator.secret);
}

CoordinatorStream::~CoordinatorStream() = default;

const proto::ClusterTls& CoordinatorStream::tls() const { return state_->tls; }

CoordinatorStream::Ending CoordinatorStream::Attend(
    const proto::Hello& hello, const std::function<bool(proto::CoordinatorMessage)>& receive,
    const std::stop_token& stop) {
  const auto stub = v1::Cluster::NewStub(proto::DialAsWorker(state_->address, state_->tls));
  grpc::ClientContext context;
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
  if (const char* fault = ending.joined ? nullptr : TlsFault(status.error_message()))
    return {.refused = true, .cause = fault};
  ending.refused = status.error_code() == grpc::StatusCode::FAILED_PRECONDITION;
  if (ending.cause.empty()) ending.cause = status.error_message();
  return ending;
}

void CoordinatorStream::Send(const proto::WorkerMessage& message) {
  const std::lock_guard lock(state_->mutex);
  if (state_->open != nullptr)
    state_->open->Write(proto::Encode(message));  // Attend sees any failure.
}

}  // namespace ringlet::worker
