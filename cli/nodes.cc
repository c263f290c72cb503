#include "cli/nodes.h"

#include <atomic>
#include <thread>

#include "cli/local_workers.h"
#include "core/event_loop.h"
#include "core/log.h"
#include "core/os/socket.h"
#include "model/hub/hub.h"
#include "worker/device.h"

namespace ringlet::cli {

int WorkersOfThisNode(const ServeArguments& arguments) {
  return WorkersOfNode(arguments.nodes.rank, arguments.nodes.count, arguments.ring.workers);
}

std::vector<std::string> WorkerFlags(const ServeArguments& arguments) {
  if (!arguments.shard_cache_bytes) return {};
  return {"--shard-cache-size", fmt::format("{}B", *arguments.shard_cache_bytes)};
}

void ListenForNodes(ServeArguments& arguments, bool host_given, bool port_given) {
  NodeArguments& nodes = arguments.nodes;
  if (nodes.rank >= nodes.count)
    throw InputError("--node-rank is {}, but must be below --nnodes, {}.", nodes.rank, nodes.count);
  if (nodes.count == 1) return;
  if (!arguments.hosts.empty())
    throw InputError("--hosts starts the other nodes itself. Leave out --nnodes.");
  if (arguments.ring.workers < nodes.count) {
    throw InputError("-tp is {}, fewer than the {} nodes. Give the number of all their GPUs.",
                     arguments.ring.workers, nodes.count);
  }
  if (port_given) nodes.master.port = arguments.address.port;
  arguments.address.port = nodes.master.port;
  if (IsLoopback(nodes.master.host)) return;
  if (!host_given)
    arguments.address.host = nodes.master.host.find(':') == std::string::npos ? "0.0.0.0" : "::";
  if (nodes.rank == 0 && IsLoopback(arguments.address.host)) {
    throw InputError("On --host {}, other nodes cannot reach this one. Leave that out.",
                     arguments.address.host);
  }
}

int JoinFirstNode(const ServeArguments& arguments) {
  const auto& [count, rank, master] = arguments.nodes;
  std::vector<std::string> flags = WorkerFlags(arguments);
  if (model::IsAtHand({arguments.model.name, arguments.model.revision}))
    flags.insert(flags.end(), {"--model", arguments.model.name});
  for (const std::string& path : arguments.model.engram_paths)
    flags.insert(flags.end(), {"--engram-path", path});
  std::atomic<bool> stopped = false;
  EventLoop loop(1);
  loop.OnTermination([&](int) { stopped = true; });
  LocalWorkers workers;
  workers.Start(WorkersOfThisNode(arguments), WorkerContact(master, arguments.credentials),
                worker::ResolveDevice(arguments.ring.device), std::move(flags));
  LogInfo("Node {} of {} has started its workers, which join {}.", rank, count, master.ToString());
  // A worker that has lasted this long was not one of a series that die at once.
  constexpr auto kTimeToForgive = std::chrono::minutes(10);
  for (TimePoint forgiven = Clock::now(); !stopped;) {
    workers.CheckAlive(/*restart=*/true);
    if (Clock::now() - forgiven > kTimeToForgive) {
      workers.Forgive();
      forgiven = Clock::now();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
  return 0;
}

}  // namespace ringlet::cli
