#pragma once

#include <array>
#include <csignal>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "core/clock.h"

namespace ringlet::cli {

// The user's terminal, on standard input and standard error. While this lives, pastes are
// bracketed and Ctrl-C is an event. The terminal's settings are put back at the end, and also if a
// signal stops or ends the process. There can be only one at a time.
class Terminal {
 public:
  enum class Event { kCharacter, kInterrupt, kResized, kResumed, kTimeout, kClosed };
  struct Input {
    Event event;
    wchar_t character = 0;
  };

  static bool IsAttached();

  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  // Skips bytes that are not UTF-8. A user may take any time, so there need be no `limit`.
  Input Read(std::optional<Duration> limit = std::nullopt);

  // Until the thread is destroyed, Ctrl-C requests `stop`. Do not Read meanwhile.
  [[nodiscard]] static std::jthread StopOnInterrupt(std::stop_source stop);

 private:
  static constexpr std::array kSignals = {SIGINT,  SIGWINCH, SIGCONT, SIGTSTP,
                                          SIGTERM, SIGHUP,   SIGQUIT};

  std::array<struct sigaction, kSignals.size()> previous_ = {};
  std::string unfinished_;  // The bytes of a character.
};

}  // namespace ringlet::cli
