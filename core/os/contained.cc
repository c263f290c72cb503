#include "core/os/contained.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <fstream>

#include "core/clock.h"
#include "core/error.h"
#include "core/os/file.h"

namespace ringlet::inline core {
namespace {

constexpr int kWaitPerProcessorTime = 20;
constexpr int kContainedNiceness = 5;
constexpr int kMillisecondsBetweenLooks = 200;

rlim_t AddressSpaceBytes() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

[[noreturn]] void BeContained(FunctionRef<std::string()> task, int answer, rlim_t seconds,
                              rlim_t bytes) {
  dup2(answer, STDOUT_FILENO);
  close_range(STDERR_FILENO, ~0U, 0);  // Clients' sockets would stay open.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_DUMPABLE, 0);  // A core file would hold prompts and keys.
  setpriority(PRIO_PROCESS, 0, kContainedNiceness);
  const rlimit time{seconds, seconds};
  const rlimit memory{bytes, bytes};
  setrlimit(RLIMIT_CPU, &time);
  setrlimit(RLIMIT_AS, &memory);
  try {
    const std::string result = task().substr(0, PIPE_BUF);
    _exit(write(STDOUT_FILENO, result.data(), result.size()) < 0 ? 1 : 0);
  } catch (...) {
    _exit(1);
  }
}

bool IsAsleep(pid_t process) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), status);
  const size_t end_of_name = status.rfind(')');
  return end_of_name != std::string::npos && status.substr(end_of_name).starts_with(") S");
}

// Empty if the task has failed. Unset if it is still running at the deadline, or has fallen asleep.
std::optional<std::string> TryInAFork(FunctionRef<std::string()> task, rlim_t seconds,
                                      int64_t more_bytes, TimePoint deadline) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("Cannot make a pipe: {}.", ErrnoText(errno));
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  const rlim_t bytes = AddressSpaceBytes() + more_bytes;
  const pid_t child = fork();
  if (child < 0) throw Error("Cannot start a process: {}.", ErrnoText(errno));
  if (child == 0) BeContained(task, ends[1], seconds, bytes);
  writing = {};

  pollfd answer{ends[0], POLLIN, 0};
  bool ended = false;
  for (int asleep = 0; !ended && asleep < 2 && Clock::now() < deadline;) {
    ended = poll(&answer, 1, kMillisecondsBetweenLooks) > 0;
    asleep = !ended && IsAsleep(child) ? asleep + 1 : 0;
  }
  std::array<char, PIPE_BUF> result{};
  const ssize_t size = ended ? read(ends[0], result.data(), result.size()) : 0;
  kill(child, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (!ended) return std::nullopt;
  return std::string(result.data(), std::max<ssize_t>(size, 0));
}

}  // namespace

std::optional<std::string> RunContained(FunctionRef<std::string()> task,
                                        std::chrono::seconds processor_time, int64_t more_bytes) {
  const TimePoint deadline = Clock::now() + kWaitPerProcessorTime * processor_time;
  while (Clock::now() < deadline) {
    if (std::optional result = TryInAFork(task, processor_time.count(), more_bytes, deadline))
      return result->empty() ? std::nullopt : result;
  }
  throw Error("A process of the server's got no processor. Check this machine's load.");
}

}  // namespace ringlet::inline core
