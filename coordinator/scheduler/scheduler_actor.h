#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "coordinator/directory.h"
#include "coordinator/scheduler/scheduler.h"
#include "core/actor.h"

namespace ringlet::coordinator {

// Takes one request's replies, in order and one at a time. Methods may compute, but must not wait
// for the client.
class ClientPort {
 public:
  virtual ~ClientPort() = default;
  virtual void Start(const Started& started) = 0;
  virtual void Deliver(const Progress& progress) = 0;
  virtual void Reject(const Rejection& rejection) = 0;
};

// Runs the scheduler on one strand and its replies on another, so that no step waits while tokens
// are detokenised and formatted. No reply is dropped: if they fall behind, steps pause. Any thread
// may use it.
class SchedulerActor {
 public:
  static constexpr int kThreads = 2;  // That it needs of the loop.
  // Backlogs, in Scheduler::Replies. At the first, steps pause until it has been delivered, which
  // also bounds how far a request runs past its stop string. At the second, requests are refused.
  static constexpr int kBacklogToPause = 4;
  static constexpr int kBacklogToRefuse = 2048;

  // Called on the scheduler's strand.
  struct Outputs {
    std::function<void(const Scheduler::Dispatch&)> dispatch;
    std::function<void(const RingBroken&)> ring_broken;
  };

  // Stop `loop` before destroying the actor.
  SchedulerActor(EventLoop& loop, int64_t vocabulary, Outputs outputs);

  SchedulerLoad load() const;

  // For membership's events, which are few and must not be lost.
  void Send(Scheduler::Event event) { actor_.Send(std::move(event)); }
  // False means that the result was not taken.
  [[nodiscard]] bool Receive(Scheduler::Answer answer);

  RequestId Open(std::shared_ptr<ClientPort> port) { return clients_.Add(std::move(port)); }
  // The request bears the id that Open gave.
  void Submit(Request request);
  // Cancels the request if it still runs, and drops the replies that are queued for it.
  void Close(RequestId id);

 private:
  void Perform(Scheduler::Effect&& effect);
  void QueueReplies(Scheduler::Replies replies);
  void Deliver(const Reply& reply);

  Outputs outputs_;
  Directory<RequestId, ClientPort> clients_;
  mutable std::mutex mutex_;
  SchedulerLoad load_;
  std::atomic<int> backlog_ = 0;
  std::atomic<bool> paused_ = false;
  Mailbox replies_;
  Actor<Scheduler> actor_;
};

}  // namespace ringlet::coordinator
