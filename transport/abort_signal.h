#pragma once

#include <poll.h>

#include <atomic>
#include <span>

#include "core/clock.h"
#include "core/os/file.h"

namespace ringlet::transport {

// Ends one thread's waits from another. It stays raised.
class AbortSignal {
 public:
  AbortSignal();

  void Raise();
  // Throws Error if raised.
  void Check() const;

  // Sleeps until one of `conditions` holds, setting their `revents`, or until the deadline, in
  // which case it returns false. Throws Error as soon as the signal is raised. The first entry is
  // overwritten: it is the signal's own.
  bool Sleep(std::span<pollfd> conditions, TimePoint deadline) const;

 private:
  std::atomic<bool> raised_ = false;
  Descriptor event_;
};

}  // namespace ringlet::transport
