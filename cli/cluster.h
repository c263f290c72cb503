#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "cli/commands.h"
#include "cli/hosts/remote_workers.h"
#include "cli/local_workers.h"
#include "coordinator/coordinator.h"

namespace ringlet::cli {

// Finds the model, after checking all that is quicker to check. Throws InputError.
coordinator::ServedModel OpenModel(const ServeArguments& arguments);

// Where a coordinator listens, and for whom.
struct Listener {
  Address address;
  coordinator::Security security;
  std::vector<RemoteHost> hosts;  // On which it starts workers.

  // Reaches them, and has their workers let in wherever they see this machine.
  void AddHosts(const std::vector<std::string>& names);
  // The address of this machine at which a host's workers join.
  std::string JoinHostFor(const RemoteHost& host) const;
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
  ~Cluster() {
    coordinator_.Halt();
    remote_workers_.Stop();
  }

  const Address& address() const { return coordinator_.address(); }
  const coordinator::Coordinator& coordinator() const { return coordinator_; }

  // Starts the workers, here and on the listener's hosts, or says how to. Each gets `flags`.
  void Gather(bool local_workers, const std::vector<std::string>& flags = {});
  // Starts only so many. They join at the address that other nodes know, and so are found there.
  void GatherFromNodes(int local_workers, const Address& join,
                       const std::vector<std::string>& flags);

  // Its workers that die are then replaced, once the ring has been ready.
  void EnableRestarts() { restarts_ = true; }

  // Waits a moment. False once the user has asked to stop; throws if the cluster has failed.
  bool KeepRunning();

  // Returns the view of the first ring that became ready. Throws Interruption.
  coordinator::ClusterView WaitUntilReady();

 private:
  void GatherFromHosts(const std::vector<std::string>& flags);

  int world_size_;
  DeviceType device_;
  std::string host_id_;
  Listener listener_;
  bool restarts_ = false;
  std::mutex mutex_;
  std::optional<coordinator::ClusterView> first_ready_;
  int64_t rings_ = 0;  // That have become ready.
  int64_t forgiven_rings_ = 0;
  coordinator::Coordinator coordinator_;
  // Stopped first, so that they do not see the coordinator go.
  RemoteWorkers remote_workers_;
  LocalWorkers workers_;
};

}  // namespace ringlet::cli
