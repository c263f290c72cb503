#include "coordinator/fabric/paths.h"

#include <arpa/inet.h>

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

namespace ringlet::coordinator {
namespace {

bool SharePrefix(const transport::Port& a, const transport::Port& b, int bits) {
  in_addr first = {};
  in_addr second = {};
  return bits > 0 && bits <= 32 && inet_pton(AF_INET, a.address.c_str(), &first) == 1 &&
         inet_pton(AF_INET, b.address.c_str(), &second) == 1 &&
         ntohl(first.s_addr ^ second.s_addr) >> (32 - bits) == 0;
}

bool CanCarry(transport::Transport transport, const transport::Port& a, const transport::Port& b) {
  if (transport == transport::Transport::kVerbs) return CanDoVerbs(a) && CanDoVerbs(b);
  if (transport == transport::Transport::kTcp && a.tcp_port == 0 && b.tcp_port == 0) return false;
  return transport != transport::Transport::kShm && a.up && b.up;
}

}  // namespace

const transport::Port& PortOf(const transport::Node& node, int index) {
  return index == transport::Probe::kManagement ? node.management : node.ports.at(index);
}

std::string AddressOf(const transport::Port& port) {
  return fmt::format("{}/{}", port.address, port.prefix_length);
}

std::string NameOf(const transport::Port& port) {
  return port.device.empty() ? port.interface : fmt::format("{} ({})", port.device, port.interface);
}

std::string NodeName(const transport::FabricReport& report, int node) {
  const std::string& name = report.nodes[node].name;
  const auto named_so = [&](const transport::Node& other) { return other.name == name; };
  const auto first = report.nodes.begin();
  if (std::count_if(first, report.nodes.end(), named_so) == 1) return name;
  return fmt::format("{}#{}", name, std::count_if(first, first + node, named_so));
}

bool SubnetsOverlap(const transport::Port& a, const transport::Port& b) {
  return SharePrefix(a, b, std::min(a.prefix_length, b.prefix_length));
}

bool ShareSubnet(const transport::Port& a, const transport::Port& b) {
  return a.address != b.address && SharePrefix(a, b, std::max(a.prefix_length, b.prefix_length));
}

bool SameHost(const transport::FabricReport& report, int a, int b) {
  return report.nodes[a].host_id == report.nodes[b].host_id;
}

bool CanDoVerbs(const transport::Port& port) {
  return port.up && port.gid_index >= 0 && port.registration_error.empty();
}

std::vector<transport::Probe> DirectPaths(const transport::FabricReport& report, int a, int b,
                                          transport::Transport transport) {
  const bool same_host = SameHost(report, a, b);
  if (same_host && transport != transport::Transport::kVerbs) return {{a, b, transport}};
  std::vector<transport::Probe> paths;
  const std::vector<transport::Port>& ours = report.nodes[a].ports;
  const std::vector<transport::Port>& theirs = report.nodes[b].ports;
  for (int i = 0; i < std::ssize(ours); ++i) {
    for (int j = 0; j < std::ssize(theirs); ++j) {
      // Within a host, a device carries writes from itself to itself.
      const bool joined = same_host ? paths.empty() && ours[i].address == theirs[j].address
                                    : ShareSubnet(ours[i], theirs[j]);
      if (joined && CanCarry(transport, ours[i], theirs[j]))
        paths.push_back({a, b, transport, i, j});
    }
  }
  return paths;
}

bool OverManagement(const transport::FabricReport& report, const transport::Probe& probe) {
  return probe.port_a == transport::Probe::kManagement && !SameHost(report, probe.a, probe.b);
}

std::vector<int> Islands(size_t nodes, const std::vector<transport::Probe>& probes) {
  std::vector<int> islands(nodes);
  std::iota(islands.begin(), islands.end(), 0);
  for (const transport::Probe& probe : probes) {
    if (!probe.measured.failure.empty()) continue;
    const int kept = std::min(islands[probe.a], islands[probe.b]);
    const int merged = std::max(islands[probe.a], islands[probe.b]);
    std::replace(islands.begin(), islands.end(), merged, kept);
  }
  return islands;
}

}  // namespace ringlet::coordinator
