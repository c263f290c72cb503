#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "cli/commands.h"
#include "cli/local_workers.h"
#include "coordinator/coordinator.h"

namespace ringlet::cli {

// Finds the model, after checking all that is quicker to check. Throws InputError.
coordinator::ServedModel OpenModel(const ServeArguments& arguments);

// Where a coordinator listens, and for whom.
struct Listener {
  Address address;
  coordinator::Security security;
};
Listener ListenerFor(const RingCheckArguments& arguments);

// The user has asked to stop.
class Interruption : public Error {
 public:
  Interruption() : Error("Interrupted.") {}
};

// A coordinator in this process and, if asked for, its workers as children.
class Cluster {
 public:
  // `on_phase` is called on another thread.
  Cluster(const coordinator::Purpose& purpose, const coordinator::RingOptions& options,
          const Listener& listener,
          std::function<void(const coordinator::ClusterView&)> on_phase = {},
          const coordinator::FrontendOptions& frontend = {});
  ~Cluster() { coordinator_.Halt(); }

  const Address& address() const { return coordinator_.address(); }
  const coordinator::Coordinator& coordinator() const { return coordinator_; }

  // Starts the workers, or says how to.
  void Gather(bool local_workers);
  // Starts only so many. They join at the address that other nodes know, and so are found there.
  void GatherFromNodes(int local_workers, const Address& join);

  // Local workers that die are then replaced, once the ring has been ready.
  void EnableRestarts() { restarts_ = true; }

  // Waits a moment. False once the user has asked to stop; throws if the cluster has failed.
  bool KeepRunning();

  // Returns the view of the first ring that became ready. Throws Interruption.
  coordinator::ClusterView WaitUntilReady();

 private:
  int world_size_;
  DeviceType device_;
  std::string host_id_;
  std::string cluster_token_;
  bool restarts_ = false;
  std::mutex mutex_;
  std::optional<coordinator::ClusterView> first_ready_;
  bool newly_ready_ = false;
  coordinator::Coordinator coordinator_;
  LocalWorkers workers_;  // Stopped first, so that they do not see the coordinator go.
};

}  // namespace ringlet::cli
