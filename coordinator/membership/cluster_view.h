#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/fabric/findings.h"
#include "coordinator/membership/admission.h"

namespace ringlet::coordinator {

// How a rank cost the ring an epoch.
enum class Fault { kDisconnected, kSilent, kStuck, kLink, kFailed };
inline constexpr std::array kFaultNames = {"disconnected", "silent", "stuck", "link", "failed"};

// What `status` and the metrics show.
struct ClusterView {
  enum class Phase { kWaiting, kProbing, kLoading, kServing };
  struct Worker {
    proto::Hello hello;
    std::optional<Rank> rank;
    proto::Heartbeat heartbeat;  // The latest.
    std::optional<proto::Ready> ready;
    std::optional<Rank> last_rank;  // In the latest ring, which may have ended.
  };

  Phase phase = Phase::kWaiting;
  std::string reason;  // Why it is not serving.
  proto::Epoch epoch = 0;
  std::vector<Worker> workers;                   // The ring in rank order, then the others.
  std::shared_ptr<const FabricVerdict> verdict;  // On the cabling, from the last inspection if any.
  std::shared_ptr<const Admitted> admitted;      // Set while loading and serving.
  std::map<std::pair<Rank, Fault>, int64_t> faults;

  // Null if the latest ring's worker of that rank has gone.
  const Worker* Holder(Rank rank) const {
    const auto found = std::ranges::find(workers, std::optional(rank), &Worker::last_rank);
    return found == workers.end() ? nullptr : &*found;
  }
  // Why two ranks of an admitted ring do not use a better transport. Usually empty.
  const std::string& FallbackReason(Rank a, Rank b) const {
    const Topology& topology = verdict->topology;
    return topology.Between(topology.order[Index(a)], topology.order[Index(b)])->fallback_reason;
  }

  // Rank 0's, while serving. What it says of NCCL holds for all.
  const proto::Ready& ready() const { return *workers.front().ready; }
};

constexpr const char* NameOf(ClusterView::Phase phase) {
  constexpr std::array kNames = {"waiting", "probing", "loading", "serving"};
  return kNames.at(static_cast<size_t>(phase));
}

}  // namespace ringlet::coordinator
