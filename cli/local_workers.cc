#include "cli/local_workers.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>
#include <utility>
#include <vector>

#include "cli/credentials.h"
#include "core/error.h"
#include "core/log.h"

namespace ringlet::cli {
namespace {

constexpr auto kTimeToExit = std::chrono::seconds(5);
// On average, without the ring becoming ready in between.
constexpr size_t kMaxRestartsEach = 3;
// A worker that is dismissed dials again in half a second.
constexpr auto kTimeToRejoin = std::chrono::seconds(2);

std::string DescribeEnd(pid_t child, int status) {
  if (!WIFSIGNALED(status)) {
    return fmt::format("The worker with pid {} exited with status {}. See its last lines above.",
                       child, WEXITSTATUS(status));
  }
  return fmt::format(
      "The worker with pid {} was ended by signal {} ({}).{}", child, WTERMSIG(status),
      strsignal(WTERMSIG(status)),
      WTERMSIG(status) == SIGKILL ? " If memory ran out, lower --max-model-len." : "");
}

}  // namespace

void LocalWorkers::Start(int count, const proto::Contact& coordinator, DeviceType device,
                         std::vector<std::string> flags) {
  flags_ = std::move(flags);
  coordinator_ = coordinator;
  device_ = device;
  count_ = count;
  for (int gpu = 0; gpu < count; ++gpu) Spawn(gpu);
}

void LocalWorkers::Spawn(int gpu) {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::string device_name(NameOf(device_));
  const std::string gpu_number = std::to_string(gpu);
  const std::string join = coordinator_.address.ToString();
  std::vector<const char*> arguments = {program.c_str(), "worker",          "--join",
                                        join.c_str(),    "--device",        device_name.c_str(),
                                        "--gpu",         gpu_number.c_str()};
  for (const std::string& flag : flags_) arguments.push_back(flag.c_str());
  arguments.push_back(nullptr);
  // Any user can read a command line. Of two variables with one name, the first counts.
  const std::string token = fmt::format("{}={}", kClusterTokenVariable, coordinator_.secret);
  std::vector<const char*> variables = {token.c_str()};
  for (char** variable = environ; *variable != nullptr; ++variable) variables.push_back(*variable);
  variables.push_back(nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw Error("Cannot start a worker: {}.", ErrnoText(errno));
  if (child == 0) {
    // A terminal or a service manager signals the workers too. They leave it to the parent, which
    // stops them in order with SIGUSR1.
    signal(SIGHUP, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGUSR1, SIG_DFL);
    dup2(STDERR_FILENO, STDOUT_FILENO);      // UCX logs to standard output, which is for reports.
    close_range(STDERR_FILENO + 1, ~0U, 0);  // A client's socket would otherwise stay open.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) {
      // An upgrade may have put another version at the program's path.
      execve("/proc/self/exe", const_cast<char**>(arguments.data()),
             const_cast<char**>(variables.data()));
    }
    _exit(127);
  }
  children_[child] = {gpu};
}

void LocalWorkers::CheckAlive(bool restart) {
  for (const auto& [child, about] : std::map(children_)) {
    int status = 0;
    if (waitpid(child, &status, WNOHANG) != child) continue;
    children_.erase(child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 2) {
      throw InputError("The worker with pid {} cannot serve. See its last lines above.", child);
    }
    const std::string end = DescribeEnd(child, status);
    if (!restart) throw Error("{}", end);
    if (++restarts_ > kMaxRestartsEach * count_) {
      throw Error(
          "{} Workers have died {} times since the ring was last ready, so none is started again.",
          end, restarts_);
    }
    LogWarning("{} Starting another.", end);
    Spawn(about.gpu);
  }
}

void LocalWorkers::EndThoseThatLeft(const std::set<pid_t>& joined) {
  const TimePoint now = Clock::now();
  const bool was_held_up = now - std::exchange(last_look_, now) > kTimeToRejoin / 2;
  for (auto& [child, about] : children_) {
    if (joined.contains(child) || (was_held_up && about.last_joined)) about.last_joined = now;
    if (!about.last_joined || now - *about.last_joined < kTimeToRejoin) continue;
    LogWarning("The worker with pid {} has not come back, so it is killed.", child);
    kill(child, SIGKILL);
    about.last_joined.reset();
  }
}

LocalWorkers::~LocalWorkers() {
  for (const auto& [child, about] : children_) kill(child, SIGUSR1);
  const TimePoint deadline = Clock::now() + kTimeToExit;
  for (const auto& [child, about] : children_) {
    while (waitpid(child, nullptr, WNOHANG) == 0) {
      if (Clock::now() > deadline) kill(child, SIGKILL);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
}

}  // namespace ringlet::cli
