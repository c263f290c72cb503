#include "cli/hosts/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "core/error.h"

namespace ringlet::cli {
namespace {

constexpr size_t kLongestErrorLine = 4096;
constexpr int kChildPollMilliseconds = 20;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
      throw Error("Cannot make a pipe: {}.", ErrnoText(errno));
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }

  Descriptor reader;
  Descriptor writer;
};

Descriptor NonBlocking(Descriptor end) {
  fcntl(end.get(), F_SETFL, O_NONBLOCK);
  return end;
}

std::vector<char*> EnvironmentWith(std::vector<std::string>& changes) {
  const auto name_of = [](std::string_view entry) { return entry.substr(0, entry.find('=')); };
  std::vector<char*> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::ranges::count(changes, name_of(*entry), name_of) == 0) entries.push_back(*entry);
  }
  for (std::string& change : changes) {
    if (change != name_of(change)) entries.push_back(change.data());
  }
  entries.push_back(nullptr);
  return entries;
}

}  // namespace

Child::Child(Options options) : on_error_line_(std::move(options.on_error_line)) {
  std::vector<char*> arguments;
  arguments.reserve(options.arguments.size() + 1);
  for (std::string& argument : options.arguments) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  const std::vector<char*> environment = EnvironmentWith(options.environment);
  Pipe input, output, errors, failure;
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) throw Error("Cannot start {}: {}.", arguments[0], ErrnoText(errno));
  if (pid_ == 0) {
    // Ctrl-C and a service manager's signals are left to the parent, which ends it in order.
    setsid();
    for (const int number : {SIGHUP, SIGINT, SIGTERM}) signal(number, SIG_IGN);
    signal(SIGPIPE, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2((options.input ? options.input : input.reader).get(), STDIN_FILENO);
    dup2(output.writer.get(), STDOUT_FILENO);
    dup2(errors.writer.get(), STDERR_FILENO);
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    if (getppid() == parent) execvpe(arguments[0], arguments.data(), environment.data());
    const int error = errno;
    _exit(write(failure.writer.get(), &error, sizeof error) > 0 ? 127 : 126);
  }
  failure.writer = {};
  if (int error = 0; read(failure.reader.get(), &error, sizeof error) > 0) {
    waitpid(pid_, nullptr, 0);
    throw Error("Cannot run {}: {}. Install it, or put it on the PATH.", arguments[0],
                ErrnoText(error));
  }
  input_ = NonBlocking(std::move(input.writer));
  output_pipe_ = NonBlocking(std::move(output.reader));
  error_pipe_ = NonBlocking(std::move(errors.reader));
}

Child::~Child() {
  if (status_) return;
  kill(-pid_, SIGKILL);  // With a ProxyCommand that it may have started.
  waitpid(pid_, nullptr, 0);
}

void Child::Send(std::string_view text) {
  // If it has gone, Wait says so.
  std::ignore = write(input_.get(), text.data(), text.size());
}

Descriptor Child::TakeOutput() {
  fcntl(output_pipe_.get(), F_SETFL, 0);
  return std::move(output_pipe_);
}

std::optional<int> Child::Wait(Duration limit) {
  for (const TimePoint end = Clock::now() + limit; !status_;) {
    if (int status = 0; waitpid(pid_, &status, WNOHANG) == pid_) {
      status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      // No more than a pipe holds, since something that it has left behind may write on.
      for (int round = 0; round < 64 && Drain(); ++round) {
      }
      EndErrorLine();
    } else if (Clock::now() >= end) {
      break;
    } else if (!Drain()) {
      std::array<pollfd, 2> pipes = {pollfd{output_pipe_.get(), POLLIN, 0},
                                     pollfd{error_pipe_.get(), POLLIN, 0}};
      poll(pipes.data(), pipes.size(), output_pipe_ || error_pipe_ ? kChildPollMilliseconds : 1);
    }
  }
  return status_;
}

bool Child::Drain() {
  std::array<char, 4096> buffer{};
  const auto take = [&](Descriptor& pipe) {
    const ssize_t count = pipe ? read(pipe.get(), buffer.data(), buffer.size()) : -1;
    if (count == 0) pipe = {};
    return std::string_view(buffer.data(), std::max<ssize_t>(count, 0));
  };
  const std::string_view output = take(output_pipe_);
  if (output_.size() < kMostOutputBytes) output_ += output;
  const bool had_output = !output.empty();
  const std::string_view errors = take(error_pipe_);
  for (const char c : errors) {
    const auto byte = static_cast<unsigned char>(c);
    if (c != '\n' && c != '\r') error_line_ += byte < 0x20 || byte == 0x7F ? '?' : c;
    if (c == '\n' || error_line_.size() == kLongestErrorLine) EndErrorLine();
  }
  return had_output || !errors.empty();
}

void Child::EndErrorLine() {
  if (error_line_.empty()) return;
  last_error_line_ = std::exchange(error_line_, {});
  if (on_error_line_) on_error_line_(last_error_line_);
}

}  // namespace ringlet::cli
