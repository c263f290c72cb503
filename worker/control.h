#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "proto/messages.h"

namespace ringlet::worker {

// A worker's side of the protocol. It never waits on the device, so it answers heartbeats and ends
// epochs whatever the executor is doing.
class Control {
 public:
  struct Disconnected {
    std::string cause;
  };
  // From the executor. The key tells epochs apart even across a restart of the coordinator.
  struct Report {
    uint64_t epoch_key = 0;
    decltype(proto::WorkerMessage::body) body;
  };
  using Event = std::variant<proto::CoordinatorMessage, Report, proto::Heartbeat, Disconnected>;

  // A message goes to the coordinator, and an order to the executor.
  using Order = proto::CoordinatorMessage::Body;
  using Effect = std::variant<proto::WorkerMessage, Order>;

  [[nodiscard]] std::vector<Effect> Apply(const Event& event);

 private:
  struct Current {
    proto::Epoch epoch;
    uint64_t key;
    int unanswered_orders = 0;
  };

  std::vector<Effect> On(const proto::CoordinatorMessage& message);
  std::vector<Effect> On(const Report& report);
  static std::vector<Effect> On(const proto::Heartbeat& heartbeat);
  std::vector<Effect> On(const Disconnected& disconnected);

  std::optional<Current> current_;
};

}  // namespace ringlet::worker
