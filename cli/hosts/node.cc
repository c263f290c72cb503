// `ringlet node`: what --hosts runs on each other machine.
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "cli/commands.h"
#include "cli/flags/command_line.h"
#include "cli/hosts/node_orders.h"
#include "cli/local_workers.h"
#include "core/error.h"
#include "core/os/host.h"
#include "core/os/socket.h"
#include "core/units.h"
#include "worker/device.h"

namespace ringlet::cli {
namespace {

int MillisecondsOf(Duration time) { return static_cast<int>(time / std::chrono::milliseconds(1)); }

class Lifeline {
 public:
  // Unset once the other end has closed it, or been silent for too long.
  std::optional<std::string> NextLine() {
    while (pending_.size() < kMiB) {
      if (const size_t end = pending_.find('\n'); end != std::string::npos) {
        std::string line = pending_.substr(0, end);
        pending_.erase(0, end + 1);
        return line;
      }
      pollfd input{STDIN_FILENO, POLLIN, 0};
      const int ready = poll(&input, 1, MillisecondsOf(kNodeSilenceLimit));
      if (ready < 0 && errno == EINTR) continue;
      std::array<char, 4096> buffer{};
      const ssize_t count = ready > 0 ? read(STDIN_FILENO, buffer.data(), buffer.size()) : 0;
      if (count <= 0) break;
      pending_.append(buffer.data(), count);
    }
    return std::nullopt;
  }

 private:
  std::string pending_;
};

// A worker would wait for its coordinator for ever.
void RequireReach(const Address& coordinator) {
  const Descriptor socket = DialTcp(coordinator);
  pollfd connected{socket.get(), POLLOUT, 0};
  int error = ETIMEDOUT;
  socklen_t size = sizeof error;
  if (poll(&connected, 1, MillisecondsOf(std::chrono::seconds(10))) > 0)
    getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error == 0) return;
  throw Error(
      "Cannot reach the first node at {}: {}. Open that port in its firewall, or give --host "
      "another "
      "of its addresses.",
      coordinator.ToString(), ErrnoText(error));
}

int SuperviseWorkers(const NodeOrder& order, Lifeline& lifeline) {
  const Address coordinator = Address::Parse(order.join);
  RequireReach(coordinator);
  const uint64_t own_key = HostKey(HostId());
  LocalWorkers workers;
  workers.Start(order.workers, {coordinator, order.cluster_token},
                worker::ResolveDevice(order.device), order.arguments);
  for (int64_t rings = 0; const std::optional<std::string> line = lifeline.NextLine();) {
    const NodeBeat beat = ParseNodeBeat(*line);
    std::set<pid_t> joined;
    for (const auto& [host, pid] : beat.joined) {
      if (host == own_key) joined.insert(pid);
    }
    workers.EndThoseThatLeft(joined);
    if (std::exchange(rings, beat.rings) != beat.rings) workers.Forgive();
    workers.CheckAlive(beat.restarts);
  }
  return 0;
}

int RunWhileWanted(NodeOrder order, Lifeline lifeline) {
  // It is left to the end of the process, which takes the command's children with it.
  std::thread([lifeline = std::move(lifeline)]() mutable {
    while (lifeline.NextLine()) {
    }
    std::_Exit(1);
  }).detach();
  order.arguments.insert(order.arguments.begin(), "ringlet");
  std::vector<char*> arguments;
  arguments.reserve(order.arguments.size());
  for (std::string& argument : order.arguments) arguments.push_back(argument.data());
  return RunCommandLine(static_cast<int>(arguments.size()), arguments.data());
}

}  // namespace

int RunNode() {
  Lifeline lifeline;
  NodeOrder order = ParseNodeOrder(lifeline.NextLine().value_or(""));
  return order.workers > 0 ? SuperviseWorkers(order, lifeline)
                           : RunWhileWanted(std::move(order), std::move(lifeline));
}

}  // namespace ringlet::cli
