#pragma once

#include <functional>
#include <utility>

#include "core/event_loop.h"

namespace ringlet::inline core {

// GCC 12 believes that moving a variant of variants reads the alternatives that it does not hold.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

// A bounded mailbox around a state machine that has no clock, socket or thread. `Machine` has types
// Event and Effect and a method `std::vector<Effect> Apply(const Event&)`. It and `perform` run
// only on the mailbox's strand, so neither needs a lock.
template <class Machine>
class Actor {
 public:
  using Event = typename Machine::Event;
  using Effect = typename Machine::Effect;

  Actor(EventLoop& loop, int capacity, Machine machine, std::function<void(Effect&&)> perform)
      : machine_(std::move(machine)), perform_(std::move(perform)), mailbox_(loop, capacity) {}

  // See Mailbox for the differences.
  [[nodiscard]] bool TrySend(Event event) { return mailbox_.TryPost(Deliver(std::move(event))); }
  [[nodiscard]] bool TrySendUrgent(Event event) {
    return mailbox_.TryPostUrgent(Deliver(std::move(event)));
  }
  void Send(Event event) { mailbox_.Post(Deliver(std::move(event))); }

 private:
  std::function<void()> Deliver(Event event) {
    return [this, event = std::move(event)] {
      for (Effect& effect : machine_.Apply(event)) perform_(std::move(effect));
    };
  }

  Machine machine_;
  std::function<void(Effect&&)> perform_;
  Mailbox mailbox_;
};

#pragma GCC diagnostic pop

}  // namespace ringlet::inline core
