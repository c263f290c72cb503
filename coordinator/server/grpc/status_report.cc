#include "coordinator/server/grpc/status_report.h"

#include "coordinator/server/frontend/frontend.h"

namespace ringlet::coordinator {
namespace {

void FillWorker(const ClusterView& view, const ClusterView::Worker& worker,
                v1::StatusResponse::Worker* out) {
  out->set_host(worker.hello.host_name);
  out->set_pid(worker.hello.pid);
  const std::string& arithmetic = worker.hello.arithmetic_in_use();
  out->set_device(arithmetic.substr(0, arithmetic.find(' ')));
  if (worker.hello.gpu) out->set_gpu(worker.hello.gpu->name);
  out->set_peak_resident_bytes(worker.heartbeat.peak_resident_bytes);
  out->set_resident_bytes(worker.heartbeat.resident_bytes);
  out->set_compute_seconds(worker.heartbeat.compute_seconds);
  out->set_wait_seconds(worker.heartbeat.wait_seconds);
  if (!worker.rank) return;
  const proto::Assignment& assignment = view.admitted->assignments[Index(*worker.rank)];
  const model::Footprint& footprint = view.admitted->plan.ranks[Index(*worker.rank)].footprint;
  out->set_loaded(worker.ready ? 1 : worker.heartbeat.loaded);
  out->set_rank(Index(*worker.rank));
  out->set_threads(assignment.threads);
  out->set_weight_bytes(footprint.weight_bytes);
  out->set_planned_peak_bytes(footprint.peak_bytes());
  for (const transport::Wiring::Peer& peer : assignment.wiring.peers) {
    v1::StatusResponse::Link* link = out->add_links();
    link->set_peer(Index(peer.rank));
    link->set_transport(std::string(NameOf(peer.transport)));
    link->set_fallback_reason(view.FallbackReason(*worker.rank, peer.rank));
    for (const proto::LinkTotals& totals : worker.heartbeat.links) {
      if (totals.peer != peer.rank) continue;
      link->set_sent_bytes(totals.sent_bytes);
      link->set_errors(totals.errors);
    }
  }
}

}  // namespace

v1::ModelResponse ReportModel(const Frontend& frontend) {
  const model::GenerationDefaults& defaults = frontend.model().defaults;
  v1::ModelResponse out;
  for (const std::string& name : frontend.model_names()) out.add_names(name);
  out.set_vocabulary(frontend.model().description.vocabulary);
  out.set_max_model_len(frontend.MaxModelLen().value_or(0));
  for (const int32_t token : defaults.stop_tokens) out.add_stop_token_ids(token);
  out.set_temperature(defaults.sampling.temperature);
  out.set_top_k(defaults.sampling.top_k);
  out.set_top_p(defaults.sampling.top_p);
  out.set_min_p(defaults.sampling.min_p);
  out.set_repetition_penalty(defaults.sampling.repetition_penalty);
  out.set_chat_problem(frontend.chat().unusable());
  return out;
}

v1::StatusResponse ReportStatus(const Frontend& frontend) {
  v1::StatusResponse out;
  const auto [view, load] = frontend.switchboard().Snapshot();
  out.set_model(frontend.model().name);
  out.set_state(NameOf(view.phase));
  out.set_reason(view.reason);
  out.set_epoch(view.epoch);
  if (view.phase == ClusterView::Phase::kServing) {
    out.set_collective(view.ready().uses_nccl ? "nccl" : "ring");
    out.set_collective_fallback_reason(view.ready().nccl_passed_over);
  }
  out.set_world_size(frontend.switchboard().world_size());
  for (const ClusterView::Worker& worker : view.workers)
    FillWorker(view, worker, out.add_workers());
  if (view.verdict) {
    for (const Finding& finding : view.verdict->findings) out.add_findings(finding.ToString());
  }
  if (view.admitted) {
    out.set_max_model_len(view.admitted->plan.engine.max_model_len);
    out.set_cache_pages(view.admitted->plan.engine.cache_pages);
  }
  out.set_running_requests(static_cast<int32_t>(load.running));
  out.set_waiting_requests(static_cast<int32_t>(load.waiting));
  out.set_free_cache_pages(load.free_pages);
  out.set_generated_tokens_per_second(frontend.GeneratedTokensPerSecond());
  return out;
}

}  // namespace ringlet::coordinator
