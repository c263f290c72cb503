#include "transport/abort_signal.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>

#include "core/error.h"

namespace ringlet::transport {

AbortSignal::AbortSignal() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_) throw Error("Cannot open an event: {}. Raise `ulimit -n`.", ErrnoText(errno));
}

void AbortSignal::Raise() {
  raised_ = true;
  eventfd_write(event_.get(), 1);
}

void AbortSignal::Check() const {
  if (raised_) throw Error("The epoch was ended.");
}

bool AbortSignal::Sleep(std::span<pollfd> conditions, TimePoint deadline) const {
  conditions.front() = {event_.get(), POLLIN, 0};
  for (;;) {
    const std::chrono::nanoseconds left = std::max(deadline - Clock::now(), Duration::zero());
    const timespec limit = {left.count() / std::nano::den, left.count() % std::nano::den};
    const int ready = ppoll(conditions.data(), conditions.size(), &limit, nullptr);
    const int error = errno;
    Check();
    if (ready >= 0) return ready > 0;
    if (error != EINTR) throw Error("Cannot wait for a peer: {}.", ErrnoText(error));
  }
}

}  // namespace ringlet::transport
