#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "proto/cluster_tls.h"
#include "proto/contact.h"
#include "proto/messages.h"

namespace ringlet::worker {

// A worker's gRPC stream to the coordinator, dialled afresh by each call of Attend. Nothing is sent
// until the other end has proved that it has the cluster token.
class CoordinatorStream {
 public:
  struct Ending {
    bool joined = false;   // Whether the coordinator was reached at all.
    bool refused = false;  // Coming back would not help.
    std::string cause;
  };

  explicit CoordinatorStream(const proto::Contact& coordinator);
  ~CoordinatorStream();

  const proto::ClusterTls& tls() const;

  // Says hello, then passes on each message until the stream ends, `receive` returns false, or
  // `stop` is requested.
  Ending Attend(const proto::Hello& hello,
                const std::function<bool(proto::CoordinatorMessage)>& receive,
                const std::stop_token& stop);

  // From any one other thread. Does nothing while there is no stream.
  void Send(const proto::WorkerMessage& message);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringlet::worker
