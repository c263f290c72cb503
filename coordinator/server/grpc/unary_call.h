#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <stop_token>

#include <grpcpp/support/server_callback.h>

namespace ringlet::coordinator {

// A gRPC call with one response, which any thread may give at any time, even after the call has
// ended. The first ending counts.
template <class Response>
class UnaryCall : public grpc::ServerUnaryReactor {
 public:
  // It lives until gRPC is done with it, and while anyone else holds it.
  static std::shared_ptr<UnaryCall> Make(Response* out) {
    auto call = std::make_shared<UnaryCall>();
    call->out_ = out;
    call->self_ = call;
    return call;
  }

  void Answer(Response response) {
    if (ended_.exchange(true)) return;
    *out_ = std::move(response);
    Finish(grpc::Status::OK);
  }
  void Close(const grpc::Status& status) {
    if (!ended_.exchange(true)) Finish(status);
  }
  std::stop_token gone() const { return gone_.get_token(); }

  std::function<void()> on_done;  // Set it before gRPC is given the call.

 private:
  void OnCancel() final { Close(grpc::Status::CANCELLED); }
  void OnDone() final {
    gone_.request_stop();
    on_done();
    const auto last_use = std::move(self_);
  }

  Response* out_ = nullptr;
  std::shared_ptr<UnaryCall> self_;
  std::atomic<bool> ended_ = false;
  std::stop_source gone_;
};

}  // namespace ringlet::coordinator
