#include "coordinator/fabric/topology.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "coordinator/fabric/paths.h"
#include "transport/schedule/arena.h"

namespace ringlet::coordinator {
namespace {

std::string WhyNotBetter(const transport::FabricReport& report,
                         const std::vector<transport::Probe>& tried,
                         const transport::Probe& chosen) {
  const bool same_host = SameHost(report, chosen.a, chosen.b);
  if (report.wanted ||
      chosen.transport == (same_host ? transport::Transport::kShm : transport::Transport::kVerbs))
    return "";
  std::string reason;
  if (!same_host && DirectPaths(report, chosen.a, chosen.b, transport::Transport::kVerbs).empty()) {
    reason = "No working RoCE ports join them.";
  }
  for (const transport::Probe& probe : tried) {
    if (probe.measured.failure.empty()) continue;
    reason += (reason.empty() ? "" : " ") + probe.measured.failure;
  }
  return reason;
}

// The best transport that passed, on as many rails as it can use. No port is on two of them.
ChosenLink Choose(const transport::FabricReport& report,
                  const std::vector<transport::Probe>& tried) {
  ChosenLink link;
  for (const transport::Transport transport : transport::kTransports) {
    const int64_t most = transport == transport::Transport::kTcp ? 1 : transport::Arena::kFlagWords;
    for (const transport::Probe& probe : tried) {
      const bool port_taken =
          std::any_of(link.rails.begin(), link.rails.end(), [&](const transport::Probe& p) {
            return p.port_a == probe.port_a || p.port_b == probe.port_b;
          });
      if (probe.transport == transport && probe.measured.failure.empty() && !port_taken &&
          std::ssize(link.rails) < most) {
        link.rails.push_back(probe);
      }
    }
    if (link.rails.empty()) continue;
    link.fallback_reason = WhyNotBetter(report, tried, link.rails.front());
    break;
  }
  return link;
}

// Looks for a walk through every node. Cabling is sparse or complete, so it is found at once; the
// budget bounds the search on a graph that is neither.
class Walker {
 public:
  Walker(const Topology& topology, std::vector<int> by_name, bool closed)
      : by_name_(std::move(by_name)), closed_(closed), linked_(by_name_.size()) {
    for (const ChosenLink& link : topology.links) {
      linked_[link.a()].set(link.b());
      linked_[link.b()].set(link.a());
    }
  }

  // Empty if there is none.
  std::vector<int> Find() {
    Extend();
    return walk_;
  }

 private:
  bool Extend() {
    if (walk_.size() == by_name_.size()) return !closed_ || linked_[walk_.back()][walk_.front()];
    for (const int node : by_name_) {
      if (visited_[node] || (!walk_.empty() && !linked_[walk_.back()][node])) continue;
      if (--budget_ < 0) return false;
      walk_.push_back(node);
      visited_.set(node);
      if (Extend()) return true;
      walk_.pop_back();
      visited_.reset(node);
    }
    return false;
  }

  std::vector<int> by_name_;
  bool closed_;
  std::vector<std::bitset<kMaxRanks>> linked_;
  std::bitset<kMaxRanks> visited_;
  std::vector<int> walk_;
  int64_t budget_ = 100'000;
};

}  // namespace

const ChosenLink* Topology::Between(int a, int b) const {
  for (const ChosenLink& link : links) {
    if (link.a() == std::min(a, b) && link.b() == std::max(a, b)) return &link;
  }
  return nullptr;
}

std::string_view NameOf(Topology::Shape shape) {
  constexpr std::array kNames = {"mesh", "ring", "line", "tree", "islands"};
  return kNames.at(static_cast<size_t>(shape));
}

Topology DeriveTopology(const transport::FabricReport& report) {
  std::map<std::pair<int, int>, std::vector<transport::Probe>> by_pair;
  for (const transport::Probe& probe : report.probes) by_pair[{probe.a, probe.b}].push_back(probe);
  Topology topology;
  for (const auto& [pair, tried] : by_pair) {
    if (ChosenLink link = Choose(report, tried); !link.rails.empty()) {
      topology.links.push_back(std::move(link));
    }
  }

  const size_t count = report.nodes.size();
  topology.order.resize(count);
  std::iota(topology.order.begin(), topology.order.end(), 0);
  std::sort(topology.order.begin(), topology.order.end(), [&](int a, int b) {
    return std::tie(report.nodes[a].name, a) < std::tie(report.nodes[b].name, b);
  });
  if (topology.links.size() == count * (count - 1) / 2) return topology;

  const bool connected = Islands(count, report.probes) == std::vector(count, 0);
  topology.shape = connected ? Topology::Shape::kTree : Topology::Shape::kIslands;
  for (const bool closed : {true, false}) {
    std::vector<int> walk = Walker(topology, topology.order, closed).Find();
    if (walk.empty()) continue;
    topology.order = std::move(walk);
    topology.shape = closed ? Topology::Shape::kRing : Topology::Shape::kLine;
    break;
  }
  return topology;
}

}  // namespace ringlet::coordinator
