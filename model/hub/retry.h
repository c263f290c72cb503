#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>

#include "core/error.h"
#include "model/hub/settings.h"

namespace ringlet::model::hub {

// For a machine that may be offline, or a request that the cache can do without.
inline constexpr Duration kBriefPatience = std::chrono::seconds(15);

// A failure that may pass. Its message is a clause, for Retries to build a sentence around.
class TransientError : public Error {
 public:
  using Error::Error;

  Duration retry_after{0};  // The wait that the server asked for.
};

// What all the connections of a download know about the servers. Thread-safe.
class Backoff {
 public:
  explicit Backoff(const Settings& settings) : timer_(*settings.timer) {}

  Timer& timer() const { return timer_; }

  // Once any server has answered, a failure to connect is an outage and not a lack of network.
  void NoteAnswer() { answered_ = true; }
  bool answered() const { return answered_; }

  // A rate limit that one connection meets holds back the next request of every connection.
  void HoldFor(Duration wait);
  void WaitWhileHeld(const std::stop_token& stop);

  // False if the user already knows of a wait like this one, from another connection.
  bool ShouldAnnounce(Duration wait);

 private:
  Timer& timer_;
  std::atomic<bool> answered_ = false;
  std::mutex mutex_;
  Clock::time_point held_until_;
  Clock::time_point announced_until_;
  Duration announced_wait_{0};
};

using Warn = std::function<void(const std::string& message)>;

// Spaces out the attempts at one request, and bounds the time that they take.
class Retries {
 public:
  // `goal` completes "Cannot ...". Waits are announced to `warn`, or else in the log.
  Retries(Backoff& backoff, Duration patience, std::string goal, std::stop_token stop,
          Warn warn = {});

  // Waits as long as the server asked, or else twice as long each time. Throws Error once the
  // failures have lasted for `patience`, or if the server asks for more than that.
  void WaitAfter(const TransientError& failure);

  // Forgives past failures: a long download may be cut any number of times while it advances.
  void NoteProgress() { failures_ = 0; }
  int failures() const { return failures_; }

 private:
  Backoff& backoff_;
  Duration patience_;
  std::string goal_;
  std::stop_token stop_;
  Warn warn_;
  int failures_ = 0;
  Clock::time_point first_failure_;
};

}  // namespace ringlet::model::hub
