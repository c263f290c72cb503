#include <utility>

#include "cli/cluster.h"
#include "cli/plan_report.h"
#include "coordinator/fabric/paths.h"
#include "core/log.h"
#include "worker/device.h"

namespace ringlet {
namespace {

void LogVerdict(const FabricVerdict& verdict) {
  for (const ChosenLink& link : verdict.topology.links) {
    if (link.fallback_reason.empty()) continue;
    LogWarning("{} and {} fell back to {}. {}", NodeName(verdict.report, link.a()),
               NodeName(verdict.report, link.b()), NameOf(link.transport()), link.fallback_reason);
  }
  for (const Finding& finding : verdict.findings) {
    WriteLog(finding.harmless ? LogLevel::kInfo : LogLevel::kWarning, finding.ToString());
  }
}

void Announce(const ServedModel& model, int workers, const ClusterView& view) {
  switch (view.phase) {
    case ClusterView::Phase::kWaiting:
      return LogWarning("Not serving. {}", view.reason);
    case ClusterView::Phase::kProbing:
      return;
    case ClusterView::Phase::kLoading:
      LogVerdict(*view.verdict);
      return fmt::print("{}", FormatPlan(model.name, model.description, view.admitted->plan));
    case ClusterView::Phase::kServing:
      if (view.ready().uses_nccl) LogInfo("NCCL carries the all-reduces.");
      if (const std::string& reason = view.ready().nccl_passed_over; !reason.empty())
        LogWarning("NCCL was passed over. {}", reason);
      if (const size_t size = view.admitted->assignments.size(); std::cmp_less(size, workers))
        LogWarning("The ring carries on with {} of {} ranks.", size, workers);
      return fmt::print("Ready to serve {}.\n", model.name);
  }
}

}  // namespace

int Serve(const ServeArguments& arguments, bool local_workers) {
  // A missing GPU should not be found out after a long download.
  if (local_workers && arguments.ring.device == Device::kCuda) ResolveDevice(Device::kCuda);
  const Door door{arguments.address,
                  SecurityFor(arguments.credentials,
                              {arguments.address.host, /*serves_clients=*/true, local_workers})};
  const ServedModel model = OpenModel(arguments);
  try {
    Cluster cluster(
        &model, arguments.ring, door,
        [&](const ClusterView& view) { Announce(model, arguments.ring.workers, view); },
        arguments.front);
    fmt::print("Listening on {}\n", cluster.address().ToString());
    if (const std::optional<Address> http = cluster.coordinator().http_address()) {
      fmt::print("The OpenAI API is at {}://{}/v1\n", door.security.tls ? "https" : "http",
                 http->ToString());
    }
    if (const std::string problem = cluster.coordinator().chat_problem(); !problem.empty()) {
      LogWarning("Chats will be refused. {}", problem);
    }
    cluster.EnableRestarts();
    cluster.Gather(local_workers);
    while (cluster.KeepRunning()) {
    }
  } catch (const FabricError& error) {
    LogVerdict(error.verdict());
    throw;
  }
  return 0;
}

}  // namespace ringlet
