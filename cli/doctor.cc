#include <algorithm>

#include "cli/cluster.h"
#include "cli/fabric_report.h"
#include "cli/json_output.h"
#include "cli/netplan.h"
#include "coordinator/fabric/paths.h"
#include "proto/fabric_json.h"

namespace ringlet::cli {
namespace {

// The facts, which `--from` reads back, and then what follows from them.
Json VerdictJson(const coordinator::FabricVerdict& verdict, bool healthy) {
  const auto& [report, topology, findings] = verdict;
  Json result = proto::ReportToJson(report);
  result["healthy"] = healthy;
  result["usable"] = topology.usable();
  result["shape"] = NameOf(topology.shape);
  result["ranks"] = result["links"] = Json::array();
  for (const int node : topology.order)
    result["ranks"].push_back(coordinator::NodeName(report, node));
  for (const coordinator::ChosenLink& link : topology.links) {
    result["links"].push_back(
        {{"nodes",
          {coordinator::NodeName(report, link.a()), coordinator::NodeName(report, link.b())}},
         {"transport", NameOf(link.transport())},
         {"rails", link.rails.size()},
         {"fallback_reason", link.fallback_reason}});
  }
  result["findings"] = findings;
  return result;
}

coordinator::FabricVerdict Inspect(const RingCheckArguments& arguments) {
  // Sound links do not prove the relays, so the whole ring also runs both kinds of all-reduce.
  const proto::CollectiveBench trial{.sizes = {4 * kKiB, 512 * kKiB}};
  if (arguments.ring.find_cables && arguments.local_workers) {
    throw InputError(
        "--suggest needs a worker on each of the ring's machines. Name the others with --hosts, or "
        "give "
        "their number to --workers, without --local.");
  }
  Cluster cluster(trial, arguments.ring, ListenerFor(arguments));
  cluster.Gather(arguments.local_workers);
  try {
    return *cluster.WaitUntilReady().verdict;
  } catch (const coordinator::FabricError& error) {
    return error.verdict();
  }
}

}  // namespace

int Doctor(const RingCheckArguments& arguments, const std::string& saved_report) {
  const coordinator::FabricVerdict verdict =
      saved_report.empty() ? Inspect(arguments)
                           : coordinator::FabricVerdict(proto::ReadReport(saved_report));
  const auto problems =
      std::count_if(verdict.findings.begin(), verdict.findings.end(),
                    [](const coordinator::Finding& finding) { return !finding.harmless; });
  if (arguments.ring.find_cables) {
    return SuggestNetplan(verdict.report,
                          arguments.json ? VerdictJson(verdict, problems == 0) : Json());
  }
  if (arguments.json) {
    PrintJson(VerdictJson(verdict, problems == 0));
  } else if (problems == 0) {
    fmt::print("{}\nNo problems.\n", FormatVerdict(verdict));
  } else {
    fmt::print("{}\n{} {}. A model {} be served like this.\n", FormatVerdict(verdict), problems,
               problems == 1 ? "problem" : "problems",
               verdict.topology.usable() ? "can still" : "cannot");
  }
  return problems == 0 ? 0 : 1;
}

}  // namespace ringlet::cli
