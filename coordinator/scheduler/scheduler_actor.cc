#include "coordinator/scheduler/scheduler_actor.h"

#include "core/overloaded.h"

namespace ringlet::coordinator {
namespace {

constexpr int kEventCapacity = 2048;
// Once requests are refused and steps have paused, only the requests that had been taken can add
// replies, and each at most twice: when it starts, and when it ends.
constexpr int kReplyCapacity = SchedulerActor::kBacklogToRefuse +
                               2 * (kEventCapacity + static_cast<int>(Scheduler::kMaxRequests));

}  // namespace

SchedulerActor::SchedulerActor(EventLoop& loop, int64_t vocabulary, Outputs outputs)
    : outputs_(std::move(outputs)),
      replies_(loop, kReplyCapacity),
      actor_(loop, kEventCapacity, Scheduler(vocabulary),
             [this](Scheduler::Effect&& effect) { Perform(std::move(effect)); }) {}

SchedulerLoad SchedulerActor::load() const {
  const std::lock_guard lock(mutex_);
  return load_;
}

bool SchedulerActor::Receive(Scheduler::Answer answer) {
  // A flood of requests may fill the mailbox, which must not cost a worker its place. Workers
  // answer only the steps in flight, so the reserve has room for them.
  return actor_.TrySendUrgent(std::move(answer));
}

void SchedulerActor::Submit(Request request) {
  const RequestId id = request.id;
  if (backlog_ < kBacklogToRefuse && actor_.TrySend(std::move(request))) return;
  Deliver(Rejection{id, Rejection::Kind::kOverloaded, "Too many requests. Try again later."});
}

void SchedulerActor::Close(RequestId id) {
  clients_.Remove(id);
  (void)actor_.TrySend(Scheduler::Cancel{id});  // Failing that, its next reply tries again.
}

void SchedulerActor::Perform(Scheduler::Effect&& effect) {
  std::visit(Overloaded{[&](const Scheduler::Dispatch& dispatch) { outputs_.dispatch(dispatch); },
                        [&](const RingBroken& broken) { outputs_.ring_broken(broken); },
                        [&](const SchedulerLoad& load) {
                          const std::lock_guard lock(mutex_);
                          load_ = load;
                        },
                        [&](Scheduler::Replies& replies) { QueueReplies(std::move(replies)); }},
             effect);
}

void SchedulerActor::QueueReplies(Scheduler::Replies replies) {
  const bool behind = ++backlog_ >= kBacklogToPause;
  replies_.Post([this, replies = std::move(replies)] {
    for (const Reply& reply : replies) Deliver(reply);
    --backlog_;
  });
  if (!behind || paused_.exchange(true)) return;
  actor_.Send(Scheduler::Pause{true});
  // It waits only for the backlog so far, so that a flood of rejections cannot stop the steps.
  replies_.Post([this] {
    actor_.Send(Scheduler::Pause{false});
    paused_ = false;
  });
}

void SchedulerActor::Deliver(const Reply& reply) {
  const RequestId id = std::visit([](const auto& held) { return held.id; }, reply);
  const std::shared_ptr<ClientPort> client = clients_.Find(id);
  if (!client) {
    if (!std::holds_alternative<Rejection>(reply)) Close(id);
    return;
  }
  std::visit(Overloaded{[&](const Started& started) { client->Start(started); },
                        [&](const Progress& progress) { client->Deliver(progress); },
                        [&](const Rejection& rejection) { client->Reject(rejection); }},
             reply);
}

}  // namespace ringlet::coordinator
