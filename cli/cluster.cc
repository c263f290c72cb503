#include "cli/cluster.h"

#include "core/log.h"
#include "core/os/host.h"
#include "core/os/socket.h"
#include "worker/device.h"

namespace ringlet::cli {

coordinator::ServedModel OpenModel(const ServeArguments& arguments) {
  // A taken port should not be found out after a long download.
  const Descriptor grpc_port = ListenTcp(arguments.address);
  if (const std::optional<int> port = arguments.frontend.http_port)
    ListenTcp({arguments.address.host, *port}, "--port");
  coordinator::ServedModel model = coordinator::ServedModel::Open(
      arguments.model.name, arguments.model.revision,
      {arguments.model.variant, arguments.model.engram_paths,
       arguments.ring.plan.engine.speculation.needs_drafter(), arguments.model.config_overrides},
      arguments.model.generation);
  coordinator::CheckPlanOptions(model.description, arguments.ring.plan);
  return model;
}

Listener ListenerFor(const RingCheckArguments& arguments) {
  const auto& [host, port] = arguments.address;
  // Local workers need no particular port, and a server may have the usual one.
  return {
      Address{host, arguments.local_workers ? 0 : port},
      SecurityFor(arguments.credentials, {.host = host, .local_workers = arguments.local_workers})};
}

Cluster::Cluster(const coordinator::Purpose& purpose, const coordinator::RingOptions& options,
                 const Listener& listener,
                 std::function<void(const coordinator::ClusterView&)> on_phase,
                 const coordinator::FrontendOptions& frontend)
    : world_size_(options.workers),
      device_(options.device),
      host_id_(HostId()),
      cluster_token_(listener.security.cluster_token),
      coordinator_(purpose, options, listener.address, listener.security, frontend,
                   [this, on_phase = std::move(on_phase)](const coordinator::ClusterView& view) {
                     if (on_phase) on_phase(view);
                     const std::lock_guard lock(mutex_);
                     if (view.phase != coordinator::ClusterView::Phase::kServing) return;
                     newly_ready_ = true;
                     if (!first_ready_) first_ready_ = view;
                   }) {}

void Cluster::Gather(bool local_workers) {
  Address join = address();
  const bool everywhere = join.host == "0.0.0.0" || join.host == "::";
  if (local_workers) {
    if (everywhere) join.host = join.host == "::" ? "::1" : "127.0.0.1";
    return workers_.Start(world_size_, {join, cluster_token_}, worker::ResolveDevice(device_));
  }
  if (everywhere) join.host = HostName();
  LogInfo("Waiting for {} {}. Start each with `ringlet worker --join {}`{}.{}", world_size_,
          world_size_ == 1 ? "worker" : "workers", join.ToString(),
          cluster_token_.empty() ? "" : " and the cluster token",
          IsLoopback(join.host) ? " For other machines to join, give --host." : "");
}

void Cluster::GatherFromNodes(int local_workers, const Address& join) {
  workers_.Start(local_workers, {join, cluster_token_}, worker::ResolveDevice(device_));
  LogInfo("Waiting for the other nodes' {} workers at {}.", world_size_ - local_workers,
          join.ToString());
}

coordinator::ClusterView Cluster::WaitUntilReady() {
  while (KeepRunning()) {
    const std::lock_guard lock(mutex_);
    if (first_ready_) return *first_ready_;
  }
  throw Interruption();
}

bool Cluster::KeepRunning() {
  if (coordinator_.WaitForTermination(std::chrono::milliseconds(250))) return false;
  std::set<pid_t> joined;
  for (const coordinator::ClusterView::Worker& worker : coordinator_.View().workers) {
    if (worker.hello.host_id == host_id_) joined.insert(worker.hello.pid);
  }
  workers_.EndThoseThatLeft(joined);
  const std::lock_guard lock(mutex_);
  if (std::exchange(newly_ready_, false)) workers_.Forgive();
  // One that dies before the first ring is ready would most likely do so again.
  workers_.CheckAlive(/*restart=*/restarts_ && first_ready_);
  return true;
}

}  // namespace ringlet::cli
