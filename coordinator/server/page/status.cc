#include "coordinator/server/page/status.h"

#include "coordinator/server/frontend/frontend.h"
#include "core/os/host.h"

namespace ringlet::coordinator {
namespace {

// The inspection from which the workers have their last ranks. Null before the first ring, and
// after an attempt that failed before it gave out ranks.
const FabricVerdict* VerdictOnLatestRing(const ClusterView& view) {
  if (!view.verdict || !view.verdict->topology.usable()) return nullptr;
  const std::vector<int>& order = view.verdict->topology.order;
  const auto is_in_place = [&](const ClusterView::Worker& worker) {
    if (!worker.last_rank) return true;
    const int rank = Index(*worker.last_rank);
    return rank < std::ssize(order) &&
           view.verdict->report.nodes[order[rank]].host_id == worker.hello.host_id;
  };
  return std::ranges::all_of(view.workers, is_in_place) ? view.verdict.get() : nullptr;
}

Json DescribeWorker(const ClusterView::Worker& worker) {
  return {{"host", worker.hello.host_name},
          {"pid", worker.hello.pid},
          {"device", worker.hello.gpu ? worker.hello.gpu->name : "cpu"},
          {"resident_bytes", worker.heartbeat.resident_bytes},
          {"compute_seconds", worker.heartbeat.compute_seconds},
          {"wait_seconds", worker.heartbeat.wait_seconds}};
}

Json DescribePlan(const RankPlan& plan) {
  return {{"weight_bytes", plan.footprint.weight_bytes},
          {"kv_cache_bytes", plan.footprint.cache_bytes},
          {"other_bytes", plan.footprint.scratch_bytes + plan.footprint.process_bytes},
          {"available_bytes", plan.memory_bytes}};
}

Json DescribeRank(const ClusterView& view, const FabricVerdict* verdict, Rank rank) {
  const ClusterView::Worker* worker = view.Holder(rank);
  Json out = {{"rank", Index(rank)}, {"lost", worker == nullptr}, {"faults", Json::object()}};
  for (const auto& [blamed, count] : view.faults) {
    if (blamed.first == rank)
      out["faults"][kFaultNames.at(static_cast<size_t>(blamed.second))] = count;
  }
  if (worker == nullptr) {
    out["host"] = verdict ? verdict->report.nodes[verdict->topology.order[Index(rank)]].name : "";
    return out;
  }
  out.update(DescribeWorker(*worker));
  if (view.admitted) {
    out["loaded"] = worker->ready ? 1 : worker->heartbeat.loaded;
    out["plan"] = DescribePlan(view.admitted->plan.ranks[Index(rank)]);
  }
  return out;
}

Json DescribeRanks(const ClusterView& view, const FabricVerdict* verdict) {
  int count = verdict ? static_cast<int>(verdict->topology.order.size()) : 0;
  for (const ClusterView::Worker& worker : view.workers) {
    if (worker.last_rank) count = std::max(count, Index(*worker.last_rank) + 1);
  }
  Json ranks = Json::array();
  for (int rank = 0; rank < count; ++rank) ranks.push_back(DescribeRank(view, verdict, Rank{rank}));
  return ranks;
}

int64_t BytesSent(const ClusterView::Worker* from, int to) {
  if (from == nullptr) return 0;
  const std::vector<proto::LinkTotals>& links = from->heartbeat.links;
  const auto found = std::ranges::find(links, Rank{to}, &proto::LinkTotals::peer);
  return found == links.end() ? 0 : found->sent_bytes;
}

Json DescribeLinks(const ClusterView& view, const Topology& topology) {
  std::vector<int> rank_of(topology.order.size());
  std::vector<const ClusterView::Worker*> holders;
  for (int rank = 0; rank < std::ssize(topology.order); ++rank) {
    rank_of[topology.order[rank]] = rank;
    holders.push_back(view.Holder(Rank{rank}));
  }
  Json links = Json::array();
  for (const ChosenLink& link : topology.links) {
    const auto [a, b] = std::minmax(rank_of[link.a()], rank_of[link.b()]);
    Json& out = links.emplace_back(Json::object());
    out["ranks"] = {a, b};
    out["transport"] = NameOf(link.transport());
    out["sent_bytes"] = {BytesSent(holders[a], b), BytesSent(holders[b], a)};
    if (!link.fallback_reason.empty()) out["fallback_reason"] = link.fallback_reason;
  }
  return links;
}

}  // namespace

Json DescribeCluster(const Frontend& frontend) {
  const auto [view, load] = frontend.switchboard().Snapshot();
  const FabricVerdict* verdict = VerdictOnLatestRing(view);
  Json out = {{"version", Version()},
              {"model", frontend.model_names().front()},
              {"chat_problem", frontend.chat().unusable()},
              {"state", frontend.draining() ? "draining" : NameOf(view.phase)},
              {"reason", frontend.draining() ? "The server is stopping." : view.reason},
              {"epoch", view.epoch},
              {"world_size", frontend.switchboard().world_size()},
              {"running_requests", load.running},
              {"waiting_requests", load.waiting}};
  if (view.admitted) out["max_model_len"] = view.admitted->plan.engine.max_model_len;
  if (view.phase == ClusterView::Phase::kServing) {
    out["collective"] = view.ready().uses_nccl ? "nccl" : "ring";
    out["collective_fallback_reason"] = view.ready().nccl_passed_over;
  }
  if (verdict) out["shape"] = NameOf(verdict->topology.shape);
  out["ranks"] = DescribeRanks(view, verdict);
  out["spares"] = Json::array();
  for (const ClusterView::Worker& worker : view.workers) {
    if (!worker.last_rank) out["spares"].push_back(DescribeWorker(worker));
  }
  out["links"] = verdict ? DescribeLinks(view, verdict->topology) : Json::array();
  out["findings"] = view.verdict ? Json(view.verdict->findings) : Json();
  return out;
}

}  // namespace ringlet::coordinator
