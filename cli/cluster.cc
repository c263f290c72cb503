#include "cli/cluster.h"

#include "cli/nodes.h"
#include "core/log.h"
#include "core/os/host.h"
#include "core/os/socket.h"
#include "worker/device.h"

namespace ringlet::cli {
namespace {

bool IsWildcard(std::string_view host) { return host == "0.0.0.0" || host == "::"; }

}  // namespace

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
  const bool own_workers = arguments.local_workers || !arguments.hosts.empty();
  Listener listener{
      Address{host, arguments.local_workers && arguments.hosts.empty() ? 0 : port},
      SecurityFor(arguments.credentials, {.host = host, .local_workers = own_workers})};
  listener.AddHosts(arguments.hosts);
  return listener;
}

void Listener::AddHosts(const std::vector<std::string>& names) {
  hosts = PrepareHosts(names);
  if (hosts.empty()) return;
  if (security.cluster_token.empty()) security.cluster_token = NewClusterToken();
  const std::string bound = BoundAddress(ListenTcp({address.host, 0})).host;
  if (!IsLoopback(bound)) return;
  for (const RemoteHost& host : hosts) {
    const std::string& seen = host.own_address();
    if (seen == bound || std::ranges::count(security.worker_hosts, seen) > 0) continue;
    try {
      ListenTcp({seen, 0});
    } catch (const Error&) {
      throw InputError(
          "{} sees this machine as {}, which it cannot listen on, as with a jump host or NAT. Give "
          "--host an address at which the nodes reach it.",
          host.name(), seen);
    }
    security.worker_hosts.push_back(seen);
  }
}

std::string Listener::JoinHostFor(const RemoteHost& host) const {
  const std::string bound = BoundAddress(ListenTcp({address.host, 0})).host;
  return IsLoopback(bound) || IsWildcard(bound) ? host.own_address() : bound;
}

Cluster::Cluster(const coordinator::Purpose& purpose, const coordinator::RingOptions& options,
                 const Listener& listener,
                 std::function<void(const coordinator::ClusterView&)> on_phase,
                 const coordinator::FrontendOptions& frontend)
    : world_size_(options.workers),
      device_(options.device),
      host_id_(HostId()),
      listener_(listener),
      coordinator_(purpose, options, listener.address, listener.security, frontend,
                   [this, on_phase = std::move(on_phase)](const coordinator::ClusterView& view) {
                     if (on_phase) on_phase(view);
                     const std::lock_guard lock(mutex_);
                     if (view.phase != coordinator::ClusterView::Phase::kServing) return;
                     ++rings_;
                     if (!first_ready_) first_ready_ = view;
                   }) {}

void Cluster::Gather(bool local_workers, const std::vector<std::string>& flags) {
  if (!listener_.hosts.empty()) return GatherFromHosts(flags);
  const std::string& token = listener_.security.cluster_token;
  Address join = address();
  const bool everywhere = IsWildcard(join.host);
  if (local_workers) {
    if (everywhere) join.host = join.host == "::" ? "::1" : "127.0.0.1";
    return workers_.Start(world_size_, {join, token}, worker::ResolveDevice(device_), flags);
  }
  if (everywhere) join.host = HostName();
  LogInfo("Waiting for {} {}. Start each with `ringlet worker --join {}`{}.{}", world_size_,
          world_size_ == 1 ? "worker" : "workers", join.ToString(),
          token.empty() ? "" : " and the cluster token",
          IsLoopback(join.host) ? " For other machines to join, give --host." : "");
}

void Cluster::GatherFromHosts(const std::vector<std::string>& flags) {
  const int nodes = static_cast<int>(listener_.hosts.size()) + 1;
  // This machine's own workers must be found at an address that the others can dial.
  Address own_join;
  for (int node = 1; const RemoteHost& host : listener_.hosts) {
    const Address join{listener_.JoinHostFor(host), address().port};
    if (own_join.host.empty() || IsLoopback(own_join.host)) own_join = join;
    remote_workers_.Start(host, {flags, WorkersOfNode(node++, nodes, world_size_), join.ToString(),
                                 listener_.security.cluster_token, device_});
  }
  GatherFromNodes(WorkersOfNode(0, nodes, world_size_), own_join, flags);
}

void Cluster::GatherFromNodes(int local_workers, const Address& join,
                              const std::vector<std::string>& flags) {
  workers_.Start(local_workers, {join, listener_.security.cluster_token},
                 worker::ResolveDevice(device_), flags);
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
  NodeBeat beat;
  for (const coordinator::ClusterView::Worker& worker : coordinator_.View().workers) {
    if (worker.hello.host_id == host_id_) joined.insert(worker.hello.pid);
    beat.joined.emplace_back(HostKey(worker.hello.host_id), worker.hello.pid);
  }
  workers_.EndThoseThatLeft(joined);
  const std::lock_guard lock(mutex_);
  if (std::exchange(forgiven_rings_, rings_) != rings_) workers_.Forgive();
  // One that dies before the first ring is ready would most likely do so again.
  beat.restarts = restarts_ && first_ready_;
  beat.rings = rings_;
  workers_.CheckAlive(beat.restarts);
  remote_workers_.Report(std::move(beat));
  return true;
}

}  // namespace ringlet::cli
