#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "cli/commands.h"
#include "cli/local_workers.h"
#include "coordinator/coordinator.h"

namespace ringlet {

// Finds the model, after checking all that is quicker to check. Throws InputError.
ServedModel OpenModel(const ServeArguments& arguments);

// Where a coordinator listens, and for whom.
struct Door {
  Address address;
  Security security;
};
Door DoorFor(const RingCheckArguments& arguments);

// The user has asked to stop.
class Interruption : public Error {
 public:
  Interruption() : Error("Interrupted.") {}
};

// A coordinator in this process and, if asked for, its workers as children.
class Cluster {
 public:
  // `on_phase` is called on another thread.
  Cluster(const Purpose& purpose, const RingOptions& options, const Door& door,
          std::function<void(const ClusterView&)> on_phase = {}, const FrontOptions& front = {});
  ~Cluster() { coordinator_.Halt(); }

  const Address& address() const { return coordinator_.address(); }
  const Coordinator& coordinator() const { return coordinator_; }

  // Starts the workers, or says how to.
  void Gather(bool local_workers);

  // Local workers that die are then replaced, once the ring has been ready.
  void EnableRestarts() { restarts_ = true; }

  // Waits a moment. False once the user has asked to stop; throws if the cluster has failed.
  bool KeepRunning();

  // Returns the view of the first ring that became ready. Throws Interruption.
  ClusterView WaitUntilReady();

 private:
  int world_size_;
  Device device_;
  std::string host_id_;
  std::string cluster_token_;
  bool restarts_ = false;
  std::mutex mutex_;
  std::optional<ClusterView> first_ready_;
  bool newly_ready_ = false;
  Coordinator coordinator_;
  LocalWorkers workers_;  // Stopped first, so that they do not see the coordinator go.
};

}  // namespace ringlet
