#include "cli/fabric_report.h"

#include <algorithm>

#include <fmt/format.h>

#include "coordinator/fabric/paths.h"

namespace ringlet::cli {
namespace {

std::string FormatSpeed(const transport::Measurement& measured) {
  const double megabits = measured.bytes_per_second * 8e-6;
  return fmt::format("{:.1f} us, {}", measured.latency_seconds * 1e6,
                     megabits < 1e3 ? fmt::format("{:.0f} Mb/s", megabits)
                                    : fmt::format("{:.1f} Gb/s", megabits / 1e3));
}

// One line for each rail, with the ports in the order `from`, then the other node.
std::string FormatLink(const transport::FabricReport& report, const coordinator::ChosenLink& link,
                       int from, std::string_view margin) {
  std::string text;
  for (const transport::Probe& rail : link.rails) {
    std::string ports;
    if (rail.transport != transport::Transport::kShm) {
      const transport::Port* near = &coordinator::PortOf(report.nodes[rail.a], rail.port_a);
      const transport::Port* far = &coordinator::PortOf(report.nodes[rail.b], rail.port_b);
      if (from != rail.a) std::swap(near, far);
      const auto mtu = rail.transport == transport::Transport::kVerbs ? &transport::Port::rdma_mtu
                                                                      : &transport::Port::mtu;
      ports = fmt::format("{} - {}, MTU {}, ", coordinator::NameOf(*near),
                          coordinator::NameOf(*far), std::min(near->*mtu, far->*mtu));
    }
    text += fmt::format("{}{}: {}{}\n", margin, NameOf(rail.transport), ports,
                        FormatSpeed(rail.measured));
  }
  if (!link.fallback_reason.empty())
    text += fmt::format("{}A fallback. {}\n", margin, link.fallback_reason);
  return text;
}

std::string FormatPicture(const transport::FabricReport& report,
                          const coordinator::Topology& topology) {
  const std::vector<int>& order = topology.order;
  const size_t ranks = order.size();
  const auto label = [&](size_t rank) {
    return fmt::format("[{}] {}", rank, coordinator::NodeName(report, order[rank]));
  };
  std::string text = ranks == 1
                         ? "1 node:\n\n"
                         : fmt::format("{} nodes, in a {}:\n\n", ranks,
                                       topology.usable() ? NameOf(topology.shape) : "broken ring");
  const size_t hops = ranks > 2 ? ranks : ranks - 1;
  for (size_t rank = 0; rank < hops; ++rank) {
    const coordinator::ChosenLink* link = topology.Between(order[rank], order[(rank + 1) % ranks]);
    text += fmt::format(
        "  {}\n{}", label(rank),
        link != nullptr ? FormatLink(report, *link, order[rank], "   |  ") : "   x  no link\n");
  }
  text += fmt::format("  {}\n", label(hops % ranks));

  std::string others;
  for (size_t a = 0; a < ranks; ++a) {
    for (size_t b = a + 2; b < (a == 0 ? ranks - 1 : ranks); ++b) {
      const coordinator::ChosenLink* link = topology.Between(order[a], order[b]);
      if (link == nullptr) continue;
      others += FormatLink(report, *link, order[a], fmt::format("  [{}] - [{}]  ", a, b));
    }
  }
  return others.empty() ? text : text + "\nOther links:\n" + others;
}

}  // namespace

std::string FormatVerdict(const coordinator::FabricVerdict& verdict) {
  std::string text = FormatPicture(verdict.report, verdict.topology);
  for (const coordinator::Finding& finding : verdict.findings) {
    text += fmt::format("\n{} {}\n  node      {}\n",
                        finding.harmless ? "Note:" : "Problem:", finding.code, finding.node);
    for (const auto& [label, value] :
         {std::pair{"port", &finding.port}, std::pair{"peer", &finding.peer},
          std::pair{"expected", &finding.expected}, std::pair{"found", &finding.found},
          std::pair{"fix", &finding.fix}}) {
      if (!value->empty()) text += fmt::format("  {:10}{}\n", label, *value);
    }
  }
  return text;
}

}  // namespace ringlet::cli
