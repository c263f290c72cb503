#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "coordinator/membership/membership.h"
#include "coordinator/scheduler/scheduler.h"
#include "coordinator/served_model.h"
#include "core/actor.h"

namespace ringlet::coordinator {

class TraceFile;

// What a ring is formed for: to serve a model, or only to be checked and measured.
using Purpose = std::variant<const ServedModel*, proto::CollectiveBench>;

// The way to one worker. Methods never block, and do nothing once the stream has closed.
class WorkerPort {
 public:
  virtual ~WorkerPort() = default;
  virtual void Tell(const proto::CoordinatorMessage& message) = 0;
  virtual void Dismiss(const std::string& cause, bool permanent) = 0;
};

// The way back to one client, under the same rules. One thread calls it at a time.
class ClientPort {
 public:
  virtual ~ClientPort() = default;
  virtual void Start(const Started& started) = 0;
  virtual void Deliver(const Progress& progress) = 0;
  virtual void Reject(const Rejection& rejection) = 0;
};

// Ports by id. Any thread may use it.
template <class Id, class Port>
class Directory {
 public:
  Id Add(std::shared_ptr<Port> port) {
    const std::lock_guard lock(mutex_);
    return ports_.emplace(Id{++last_id_}, std::move(port)).first->first;
  }
  void Remove(Id id) {
    const std::lock_guard lock(mutex_);
    ports_.erase(id);
  }
  // Null if it has been removed.
  std::shared_ptr<Port> Find(Id id) const {
    const std::lock_guard lock(mutex_);
    const auto found = ports_.find(id);
    return found == ports_.end() ? nullptr : found->second;
  }

 private:
  mutable std::mutex mutex_;
  std::map<Id, std::shared_ptr<Port>> ports_;
  uint64_t last_id_ = 0;
};

// Runs the membership and scheduler actors, and carries their effects to each other, to workers and
// to clients. Front ends call it from any thread. It knows nothing of gRPC.
class Switchboard {
 public:
  // Called on the membership actor's strand.
  struct Observer {
    std::function<void(const ClusterView&)> on_view;
    std::function<void(const Membership::GiveUp&)> on_give_up;
  };

  // Stop `loop` before destroying the switchboard.
  Switchboard(EventLoop& loop, const Purpose& purpose, const RingOptions& options,
              Observer observer);
  ~Switchboard();

  // Null if the ring serves none.
  const ServedModel* model() const { return model_; }
  int world_size() const { return world_size_; }
  std::pair<ClusterView, SchedulerLoad> Snapshot() const;

  WorkerId Attach(std::shared_ptr<WorkerPort> port) { return workers_.Add(std::move(port)); }
  // False means that the message was not taken, and the stream must be closed.
  [[nodiscard]] bool Receive(WorkerId worker, proto::WorkerMessage message);
  void Detach(WorkerId worker);

  RequestId Open(std::shared_ptr<ClientPort> port) { return clients_.Add(std::move(port)); }
  // The request bears the id that Open gave.
  void Submit(Request request);
  void Close(RequestId id);

 private:
  void Perform(const Membership::Effect& effect);
  void Perform(const Scheduler::Effect& effect);
  void Publish(const ClusterView& view);
  void Reject(const Rejection& rejection);

  const ServedModel* model_;
  int world_size_;
  Observer observer_;
  std::unique_ptr<TraceFile> trace_file_;
  Directory<WorkerId, WorkerPort> workers_;
  Directory<RequestId, ClientPort> clients_;

  mutable std::mutex mutex_;
  ClusterView view_;
  SchedulerLoad load_;

  Actor<Scheduler> scheduler_;
  Actor<Membership> membership_;
};

}  // namespace ringlet::coordinator
