#include "core/os/contained.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <fstream>

#include "core/error.h"
#include "core/os/file.h"

namespace ringlet::inline core {
namespace {

constexpr int kWaitPerProcessorTime = 20;
constexpr int kContainedNiceness = 5;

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

}  // namespace

std::optional<std::string> RunContained(FunctionRef<std::string()> task,
                                        std::chrono::seconds processor_time, int64_t more_bytes) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("Cannot make a pipe: {}.", ErrnoText(errno));
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  const rlim_t bytes = AddressSpaceBytes() + more_bytes;
  const pid_t child = fork();
  if (child < 0) throw Error("Cannot start a process: {}.", ErrnoText(errno));
  if (child == 0) BeContained(task, ends[1], processor_time.count(), bytes);
  writing = {};

  const std::chrono::milliseconds patience = kWaitPerProcessorTime * processor_time;
  pollfd answer{ends[0], POLLIN, 0};
  const bool ended = TEMP_FAILURE_RETRY(poll(&answer, 1, static_cast<int>(patience.count()))) > 0;
  std::array<char, PIPE_BUF> result{};
  const ssize_t size = ended ? read(ends[0], result.data(), result.size()) : 0;
  kill(child, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (!ended) throw Error("A process of the server's got no processor. Check this machine's load.");
  return size > 0 ? std::optional(std::string(result.data(), size)) : std::nullopt;
}

}  // namespace ringlet::inline core
