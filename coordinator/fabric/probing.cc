#include "coordinator/fabric/probing.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "coordinator/fabric/paths.h"

namespace ringlet::coordinator {
namespace {

using PathFinder = std::function<std::vector<transport::Probe>(int a, int b, transport::Transport)>;

auto KeyOf(const transport::Probe& probe) {
  return std::tuple(probe.a, probe.b, probe.transport, probe.port_a, probe.port_b);
}

std::vector<transport::Probe> NextRound(const transport::FabricReport& report,
                                        const PathFinder& paths) {
  std::map<decltype(KeyOf({})), bool> passed;
  for (const transport::Probe& probe : report.probes)
    passed[KeyOf(probe)] = probe.measured.failure.empty();

  const auto next_of_pair = [&](int a, int b) -> std::optional<transport::Probe> {
    for (const transport::Transport transport : transport::kTransports) {
      if (report.wanted.value_or(transport) != transport) continue;
      bool works = false;
      for (const transport::Probe& path : paths(a, b, transport)) {
        const auto result = passed.find(KeyOf(path));
        if (result == passed.end()) return path;
        works |= result->second;
      }
      if (works) break;
    }
    return std::nullopt;
  };

  std::vector<transport::Probe> round;
  std::vector<bool> busy(report.nodes.size());
  for (int a = 0; a < std::ssize(busy); ++a) {
    for (int b = a + 1; b < std::ssize(busy) && !busy[a]; ++b) {
      const std::optional<transport::Probe> probe = busy[b] ? std::nullopt : next_of_pair(a, b);
      if (!probe) continue;
      round.push_back(*probe);
      busy[a] = busy[b] = true;
    }
  }
  return round;
}

}  // namespace

std::vector<transport::Probe> NextProbes(const transport::FabricReport& report) {
  std::vector<transport::Probe> round =
      NextRound(report, std::bind_front(DirectPaths, std::cref(report)));
  if (!round.empty()) return round;

  std::vector<transport::Probe> direct = report.probes;
  std::erase_if(direct,
                [&](const transport::Probe& probe) { return OverManagement(report, probe); });
  const std::vector<int> islands = Islands(report.nodes.size(), direct);
  return NextRound(report, [&](int a, int b, transport::Transport transport) {
    const bool routable =
        transport == transport::Transport::kUcx || transport == transport::Transport::kTcp;
    return routable && islands[a] != islands[b] ? std::vector<transport::Probe>{{a, b, transport}}
                                                : std::vector<transport::Probe>{};
  });
}

}  // namespace ringlet::coordinator
