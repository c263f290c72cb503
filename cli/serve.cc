#include <malloc.h>

#include <utility>

#include "cli/cluster.h"
#include "cli/nodes.h"
#include "cli/output.h"
#include "cli/plan_report.h"
#include "cli/startup_news.h"
#include "coordinator/fabric/paths.h"
#include "core/log.h"
#include "core/units.h"
#include "worker/device.h"

namespace ringlet::cli {
namespace {

void LogVerdict(const coordinator::FabricVerdict& verdict) {
  for (const coordinator::ChosenLink& link : verdict.topology.links) {
    if (link.fallback_reason.empty()) continue;
    LogWarning("{} and {} fell back to {}. {}", coordinator::NodeName(verdict.report, link.a()),
               coordinator::NodeName(verdict.report, link.b()), NameOf(link.transport()),
               link.fallback_reason);
  }
  for (const coordinator::Finding& finding : verdict.findings) {
    WriteLog(finding.harmless ? LogLevel::kInfo : LogLevel::kWarning, finding.ToString());
  }
}

const std::string& VariantOf(const coordinator::Admitted& admitted) {
  return std::get<proto::ModelWork>(admitted.assignments.front().work).model.variant;
}

void Announce(const coordinator::ServedModel& model, const coordinator::RingOptions& options,
              const coordinator::ClusterView& view) {
  switch (view.phase) {
    case coordinator::ClusterView::Phase::kWaiting:
      return LogWarning("Not serving. {}", view.reason);
    case coordinator::ClusterView::Phase::kProbing:
      return;
    case coordinator::ClusterView::Phase::kLoading:
      LogVerdict(*view.verdict);
      if (coordinator::IsCramped(model.description, options.plan, view.admitted->plan))
        LogWarning("{}", ExplainCramped(view.admitted->plan));
      return PrintNews(FormatPlan(model.name, model.description, VariantOf(*view.admitted),
                                  view.admitted->plan));
    case coordinator::ClusterView::Phase::kServing:
      if (view.ready().uses_nccl) LogInfo("NCCL carries the all-reduces.");
      if (const std::string& reason = view.ready().nccl_passed_over; !reason.empty())
        LogWarning("NCCL was passed over. {}", reason);
      if (const size_t size = view.admitted->assignments.size();
          std::cmp_less(size, options.workers))
        LogWarning("The ring carries on with {} of {} ranks.", size, options.workers);
      return PrintNews(fmt::format("Ready to serve {}.\n", model.name));
  }
}

}  // namespace

int Serve(const ServeArguments& arguments, bool local_workers) {
  if (arguments.nodes.rank > 0) return JoinFirstNode(arguments);
  const bool alone = arguments.nodes.count == 1;
  // Left alone, glibc raises these as large blocks are freed, until every thread keeps up to 64 MiB
  // that requests have given back.
  mallopt(M_MMAP_THRESHOLD, kMiB);
  mallopt(M_TRIM_THRESHOLD, 4 * kMiB);
  // A missing GPU should not be found out after a long download.
  if (local_workers && arguments.ring.device == DeviceType::kCuda)
    worker::ResolveDevice(DeviceType::kCuda);
  Listener listener{
      arguments.address,
      SecurityFor(arguments.credentials, {arguments.address.host,
                                          /*serves_clients=*/true, local_workers && alone})};
  listener.AddHosts(arguments.hosts);
  const coordinator::ServedModel model = OpenModel(arguments);
  try {
    Cluster cluster(
        &model, arguments.ring, listener,
        [&](const coordinator::ClusterView& view) { Announce(model, arguments.ring, view); },
        arguments.frontend);
    PrintStartupNews(cluster.coordinator(), listener.security.tls.has_value());
    cluster.EnableRestarts();
    alone ? cluster.Gather(local_workers, WorkerFlags(arguments))
          : cluster.GatherFromNodes(WorkersOfThisNode(arguments), arguments.nodes.master,
                                    WorkerFlags(arguments));
    while (cluster.KeepRunning()) {
    }
  } catch (const coordinator::FabricError& error) {
    LogVerdict(error.verdict());
    throw;
  }
  return 0;
}

}  // namespace ringlet::cli
