#include "coordinator/fabric/findings.h"

#include <set>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace ringlet::coordinator {

std::string Finding::ToString() const {
  return fmt::format("{}: {}{}{}{}{}: expected {}; found {}. Fix: {}", code, node,
                     port.empty() ? "" : ", port ", port, peer.empty() ? "" : ", toward ", peer,
                     expected, found, fix);
}

void to_json(nlohmann::ordered_json& json, const Finding& finding) {
  json = {{"code", finding.code},   {"harmless", finding.harmless},
          {"node", finding.node},   {"port", finding.port},
          {"peer", finding.peer},   {"expected", finding.expected},
          {"found", finding.found}, {"fix", finding.fix}};
}

std::vector<Finding> Diagnose(const transport::FabricReport& report, const Topology& topology) {
  std::vector<Finding> findings;
  // Workers of one version on one host would all find the same.
  std::set<std::pair<std::string, std::string>> seen;
  for (const int node : topology.order) {
    const transport::Node& facts = report.nodes[node];
    if (seen.emplace(facts.host_id, facts.version).second) DiagnoseNode(report, node, findings);
  }
  DiagnoseLinks(report, topology, findings);
  return findings;
}

}  // namespace ringlet::coordinator
