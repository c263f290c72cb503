#pragma once

#include <functional>
#include <memory>

#include "coordinator/server/frontend/chat_abilities.h"
#include "coordinator/server/frontend/options.h"
#include "coordinator/server/security.h"
#include "coordinator/switchboard.h"
#include "core/error.h"
#include "core/os/address.h"

namespace ringlet::coordinator {

// The workers cannot all reach each other.
class FabricError : public Error {
 public:
  FabricError(const std::string& cause, std::shared_ptr<const FabricVerdict> verdict)
      : Error("{}", cause), verdict_(std::move(verdict)) {}
  const FabricVerdict& verdict() const { return *verdict_; }

 private:
  std::shared_ptr<const FabricVerdict> verdict_;
};

// The coordinator daemon: the actors, and the gRPC and HTTP servers in front of them.
class Coordinator {
 public:
  // Listens at once; port 0 lets the system pick. Throws InputError if it cannot. `on_phase` is
  // called on another thread.
  Coordinator(const Purpose& purpose, const RingOptions& options, const Address& address,
              const Security& security, const FrontendOptions& frontend,
              std::function<void(const ClusterView&)> on_phase);
  ~Coordinator();

  const Address& address() const;
  std::optional<Address> http_address() const;
  ClusterView View() const;
  // Why the model cannot chat. Empty if it can, or there is none.
  std::string chat_problem() const;
  // For a coordinator with a model.
  ChatAbilities chat_abilities() const;

  // Waits up to `limit`, and says whether it is time to stop: after SIGINT, or once SIGTERM has let
  // the open requests finish. Throws if the ring cannot be
  // formed.
  bool WaitForTermination(Duration limit);

  // Ends the open requests with an error, which says why the ring is down if it is. Then stops
  // acting on anything, so that workers can be stopped without that counting as a failure.
  void Halt();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ringlet::coordinator
