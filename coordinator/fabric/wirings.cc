#include "coordinator/fabric/wirings.h"

#include <span>

#include <fmt/core.h>

#include "coordinator/fabric/paths.h"

namespace ringlet::coordinator {
namespace {

// The other end of `rails`, as node `self` sees it.
transport::Wiring::Peer PeerOver(const transport::FabricReport& report,
                                 std::span<const transport::Probe> rails, int self) {
  const transport::Probe& first = rails.front();
  const bool is_a = self == first.a;
  const int other = is_a ? first.b : first.a;
  const transport::Node& ours = report.nodes[self];
  const transport::Node& theirs = report.nodes[other];

  const bool on_cable = first.transport == transport::Transport::kTcp;
  const int their_port = is_a ? first.port_b : first.port_a;
  const transport::Port& listener =
      PortOf(theirs, on_cable ? their_port : transport::Probe::kManagement);
  // A worker beside the coordinator may listen on loopback only, where others cannot dial it.
  const bool dial = std::pair(IsLoopback(ours.management.address), self) >
                    std::pair(IsLoopback(theirs.management.address), other);
  transport::Wiring::Peer peer{
      .transport = first.transport,
      .dial = dial,
      .endpoint = {{listener.address, listener.tcp_port}, theirs.local_name}};
  for (const transport::Probe& rail : rails) {
    const transport::Port& port = PortOf(ours, is_a ? rail.port_a : rail.port_b);
    // UCP accepts Soft-RoCE and then hangs on it.
    const bool shun_device = port.software && rail.transport == transport::Transport::kUcx;
    peer.rails.push_back(
        {port.interface, port.address, shun_device ? "" : port.device, port.device_port});
    const transport::Port& door = PortOf(theirs, is_a ? rail.port_b : rail.port_a);
    if (door.tcp_port != 0 && (!IsLoopback(door.address) || SameHost(report, self, other)))
      peer.doors.push_back({door.address, door.tcp_port});
  }
  return peer;
}

}  // namespace

std::array<transport::Wiring, 2> ProbeWirings(const transport::FabricReport& report,
                                              const transport::Probe& probe, uint64_t key,
                                              const LinkSettings& settings) {
  const std::array nodes = {probe.a, probe.b};
  std::array<transport::Wiring, 2> wirings;
  for (const int end : {0, 1}) {
    transport::Wiring::Peer peer = PeerOver(report, std::span(&probe, 1), nodes[end]);
    peer.rank = Rank{1 - end};
    peer.name = NodeName(report, nodes[1 - end]);
    wirings[end] = {
        Rank{end},       NodeName(report, nodes[end]), transport::LinkGraph::Mesh(2), key, {peer},
        settings.timeout};
    wirings[end].traffic_class = settings.traffic_class;
  }
  return wirings;
}

std::vector<transport::Wiring> RingWirings(const transport::FabricReport& report,
                                           const Topology& topology, uint64_t key,
                                           const LinkSettings& settings) {
  const auto ranks = static_cast<int>(topology.order.size());
  std::vector<Rank> rank_of(ranks);
  for (int rank = 0; rank < ranks; ++rank) rank_of[topology.order[rank]] = Rank{rank};
  const auto name = [&](int node) {
    return fmt::format("rank {} ({})", Index(rank_of[node]), report.nodes[node].name);
  };
  transport::LinkGraph graph(ranks);
  for (const ChosenLink& link : topology.links) graph.Join(rank_of[link.a()], rank_of[link.b()]);

  std::vector<transport::Wiring> wirings;
  for (const int node : topology.order) {
    transport::Wiring wiring{rank_of[node], "It", graph, key, {}, settings.timeout};
    wiring.traffic_class = settings.traffic_class;
    for (const Rank neighbour : graph.Neighbours(wiring.self)) {
      const int other = topology.order[Index(neighbour)];
      transport::Wiring::Peer& peer =
          wiring.peers.emplace_back(PeerOver(report, topology.Between(node, other)->rails, node));
      peer.rank = neighbour;
      peer.name = name(other);
    }
    wirings.push_back(std::move(wiring));
  }
  return wirings;
}

}  // namespace ringlet::coordinator
