#include "cli/terminal/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "core/error.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::cli {
namespace {

// What the handler needs. It may run on any thread, gRPC's too, so the pipe is never closed.
struct {
  std::array<int, 2> pipe = {-1, -1};  // A byte for each signal that is an event.
  termios original = {};
  termios before_stop = {};
  std::atomic<bool> stopped = false;
  bool knows_escapes = false;
} terminal_state;

void BracketPastes(bool on) {
  const std::string_view code = on ? "\x1b[?2004h" : "\x1b[?2004l";
  if (terminal_state.knows_escapes) std::ignore = write(STDERR_FILENO, code.data(), code.size());
}

void RestoreTerminal() {
  BracketPastes(false);
  tcsetattr(STDIN_FILENO, TCSANOW, &terminal_state.original);
}

void PostSignal(int number) {
  const auto byte = static_cast<char>(number);
  std::ignore = write(terminal_state.pipe[1], &byte, 1);
}

// 0 if there is none.
int TakeSignal() {
  char byte = 0;
  return read(terminal_state.pipe[0], &byte, 1) == 1 ? byte : 0;
}

void OnTerminalSignal(int number) {
  const int saved_errno = errno;
  if (number == SIGTSTP) {
    tcgetattr(STDIN_FILENO, &terminal_state.before_stop);
    terminal_state.stopped = true;
    RestoreTerminal();
    raise(SIGSTOP);
  } else if (number == SIGTERM || number == SIGHUP || number == SIGQUIT) {
    // From the background, that would stop the process, and the settings are the shell's.
    if (tcgetpgrp(STDIN_FILENO) == getpgrp()) RestoreTerminal();
    signal(number, SIG_DFL);
    raise(number);
  } else {
    if (number == SIGCONT && terminal_state.stopped.exchange(false)) {
      tcsetattr(STDIN_FILENO, TCSANOW, &terminal_state.before_stop);
      BracketPastes(true);
    }
    PostSignal(number);
  }
  errno = saved_errno;
}

}  // namespace

bool Terminal::IsAttached() { return isatty(STDIN_FILENO) != 0 && isatty(STDERR_FILENO) != 0; }

Terminal::Terminal() {
  if (tcgetattr(STDIN_FILENO, &terminal_state.original) != 0 ||
      (terminal_state.pipe[0] < 0 &&
       pipe2(terminal_state.pipe.data(), O_NONBLOCK | O_CLOEXEC) != 0))
    throw Error("Cannot use the terminal: {}.", ErrnoText(errno));
  const char* kind = std::getenv("TERM");
  terminal_state.knows_escapes = kind != nullptr && std::string_view(kind) != "dumb";
  struct sigaction action = {};
  action.sa_handler = OnTerminalSignal;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &previous_[i]);
  BracketPastes(true);
}

Terminal::~Terminal() {
  RestoreTerminal();
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
}

Terminal::Input Terminal::Read(std::optional<Duration> limit) {
  const int milliseconds = limit ? static_cast<int>(*limit / std::chrono::milliseconds(1)) : -1;
  for (;;) {
    while (!unfinished_.empty()) {
      const auto [kind, size, character] = text::FirstUtf8Unit(unfinished_);
      if (kind == text::Utf8Unit::Kind::kUnfinished) break;
      unfinished_.erase(0, size);
      if (kind == text::Utf8Unit::Kind::kCharacter)
        return {Event::kCharacter, static_cast<wchar_t>(character)};
    }
    std::array<pollfd, 2> sources = {{{terminal_state.pipe[0], POLLIN}, {STDIN_FILENO, POLLIN}}};
    if (poll(sources.data(), sources.size(), milliseconds) == 0) return {Event::kTimeout};
    const int number = sources[0].revents != 0 ? TakeSignal() : 0;
    if (number == SIGINT) return {Event::kInterrupt};
    if (number == SIGWINCH) return {Event::kResized};
    if (number == SIGCONT) return {Event::kResumed};
    if (sources[1].revents == 0) continue;
    // One byte at a time, so that what follows the last message is left for the shell.
    char byte = 0;
    if (read(STDIN_FILENO, &byte, 1) != 1) return {Event::kClosed};
    unfinished_ += byte;
  }
}

std::jthread Terminal::StopOnInterrupt(std::stop_source stop) {
  return std::jthread([stop = std::move(stop)](const std::stop_token& done) mutable {
    const std::stop_callback wake(done, [] { PostSignal(0); });
    while (!done.stop_requested()) {
      pollfd source = {terminal_state.pipe[0], POLLIN};
      poll(&source, 1, /*timeout=*/1000);
      if (TakeSignal() == SIGINT) stop.request_stop();
    }
  });
}

}  // namespace ringlet::cli
