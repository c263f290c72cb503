#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "cli/cluster.h"
#include "cli/json_output.h"
#include "cli/table.h"

namespace ringlet::cli {
namespace {

// An all-reduce is over when the last rank has its sum.
proto::CollectiveTiming SlowestRank(const coordinator::ClusterView& view, size_t index) {
  proto::CollectiveTiming slowest;
  for (const coordinator::ClusterView::Worker& worker : view.workers) {
    if (!worker.rank) continue;
    const proto::CollectiveTiming& timing = worker.ready->timings.at(index);
    slowest = {timing.bytes, std::max(slowest.median_seconds, timing.median_seconds),
               std::max(slowest.p99_seconds, timing.p99_seconds)};
  }
  return slowest;
}

}  // namespace

int BenchCollective(const RingCheckArguments& arguments, const proto::CollectiveBench& bench) {
  const int ranks = arguments.ring.workers;
  if (ranks < 2) throw InputError("An all-reduce needs two ranks. Give --workers 2 or more.");
  if (*std::max_element(bench.sizes.begin(), bench.sizes.end()) > kGiB) {
    throw InputError("--sizes goes up to 1GiB. Choose smaller ones.");
  }
  Cluster cluster(bench, arguments.ring, ListenerFor(arguments));
  cluster.Gather(arguments.local_workers);
  const coordinator::ClusterView view = cluster.WaitUntilReady();
  const coordinator::Topology& topology = view.verdict->topology;
  std::set<std::string_view> transports;
  for (const coordinator::ChosenLink& link : topology.links)
    transports.insert(NameOf(link.transport()));
  if (view.ready().uses_nccl) transports = {"nccl"};

  std::vector<TableRow> rows = {{"size", "median, us", "p99, us", "bus bandwidth, GB/s"}};
  Json sizes = Json::array();
  for (size_t i = 0; i < bench.sizes.size(); ++i) {
    const auto [bytes, median, p99] = SlowestRank(view, i);
    // As NCCL's tests define it: what each rank would have to send in the best possible schedule.
    const double bus = 2.0 * (ranks - 1) / ranks * static_cast<double>(bytes) / median;
    rows.push_back({FormatBytes(bytes), fmt::format("{:.1f}", median * 1e6),
                    fmt::format("{:.1f}", p99 * 1e6), fmt::format("{:.2f}", bus / 1e9)});
    sizes.push_back({{"bytes", bytes},
                     {"median_seconds", median},
                     {"p99_seconds", p99},
                     {"bus_bytes_per_second", bus}});
  }
  const char* wire = bench.wire == transport::Wire::kBf16 ? "bf16" : "f32";
  if (arguments.json) {
    PrintJson({{"workers", ranks},
               {"shape", NameOf(topology.shape)},
               {"transports", transports},
               {"wire", wire},
               {"sizes", std::move(sizes)}});
  } else {
    fmt::print("All-reduce of {} on {} ranks, in a {} over {}\n{}", wire, ranks,
               NameOf(topology.shape), fmt::join(transports, " and "), FormatTable(rows));
  }
  return 0;
}

}  // namespace ringlet::cli
