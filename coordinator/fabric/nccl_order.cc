#include "coordinator/fabric/nccl_order.h"

#include <algorithm>
#include <set>

#include "core/error.h"

namespace ringlet::coordinator {
namespace {

constexpr int kNonBlockingVersion = 21400;
constexpr int kLazyConnectionVersion = 22203;
constexpr int kSubnetAwareVersion = 23007;

struct Cabling {
  Cabling(std::span<const proto::Hello> workers, std::span<const transport::Wiring> wirings) {
    for (size_t rank = 0; rank < workers.size(); ++rank) {
      const std::vector<transport::Wiring::Peer>& peers = wirings[rank].peers;
      mesh &= peers.size() + 1 == workers.size();
      const Rank next{static_cast<int>((rank + 1) % workers.size())};
      closed &= std::ranges::count(peers, next, &transport::Wiring::Peer::rank) > 0;
      std::set<std::string> ports;
      for (const transport::Wiring::Peer& peer : peers) {
        all_verbs &= peer.transport == transport::Transport::kVerbs;
        if (workers[Index(peer.rank)].host_id == workers[rank].host_id) continue;
        one_host = false;
        if (!peer.rails.empty() && !peer.rails.front().device.empty())
          ports.insert(peer.rails.front().device);
      }
      port_for_each_peer |= ports.size() > 1;
    }
  }

  bool mesh = true;
  bool closed = true;  // Each rank reaches the next, and the last the first.
  bool all_verbs = true;
  bool one_host = true;
  bool port_for_each_peer = false;
};

}  // namespace

proto::NcclOrder NcclOrderFor(const RingOptions& options, std::span<const proto::Hello> workers,
                              std::span<const transport::Wiring> wirings, size_t rank) {
  if (options.nccl && !workers.front().gpu) {
    throw InputError(
        "NCCL needs GPUs, and the workers compute on their CPUs. Choose another --transport.");
  }
  if (!workers.front().gpu || workers.size() == 1 || options.transport) return {};
  const Cabling cabling(workers, wirings);
  std::set<std::string> gpus;
  for (const proto::Hello& worker : workers) gpus.insert(worker.host_id + worker.gpu->id);
  const bool shares_gpu = gpus.size() < workers.size();
  if (!options.nccl && (cabling.all_verbs || shares_gpu)) return {};
  if (!cabling.closed) {
    constexpr const char* kOpen = "NCCL needs a closed ring, and the nodes are cabled as a line.";
    if (options.nccl)
      throw InputError("{} Add the missing cable, or choose another --transport.", kOpen);
    return {.passed_over = kOpen};
  }

  proto::NcclOrder order{
      options.nccl ? proto::NcclOrder::Use::kRequired : proto::NcclOrder::Use::kTry,
      kNonBlockingVersion};
  if (cabling.one_host) order.settings["NCCL_SOCKET_IFNAME"] = "lo";
  if (options.traffic_class) order.settings["NCCL_IB_TC"] = std::to_string(*options.traffic_class);
  // NCCL refuses two ranks on one GPU, unless it takes them for different hosts.
  if (shares_gpu)
    order.settings["NCCL_HOSTID"] =
        fmt::format("ringlet-{}-{}", workers[rank].host_id, workers[rank].pid);
  if (cabling.port_for_each_peer) {  // Left alone, it would assume that any port reaches any peer.
    order.least_version = kSubnetAwareVersion;
    order.settings.insert({{"NCCL_IB_SUBNET_AWARE_ROUTING", "1"},
                           {"NCCL_IB_MERGE_NICS", "0"},
                           {"NCCL_NET_PLUGIN", "none"}});
  }
  if (!cabling.mesh) {  // Its trees join ranks that share no cable, so they must be neither used
                        // nor made.
    order.least_version = std::max(order.least_version, kLazyConnectionVersion);
    order.settings.insert({{"NCCL_ALGO", "Ring"}, {"NCCL_RUNTIME_CONNECT", "1"}});
  }
  return order;
}

}  // namespace ringlet::coordinator
