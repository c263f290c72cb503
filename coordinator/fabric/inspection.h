#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "coordinator/fabric/wirings.h"
#include "proto/messages.h"
#include "transport/fabric.h"

namespace ringlet::coordinator {

// One epoch's look at the cabling: a survey of every node, then rounds of probes. Nodes are
// numbered from 0. No clock, socket or thread.
class Inspection {
 public:
  using Orders = std::vector<std::pair<int, proto::CoordinatorMessage::Body>>;

  // `reordering_hosts` is what earlier inspections found.
  Inspection(int nodes, std::optional<transport::Transport> wanted, uint64_t key,
             const LinkSettings& probes, std::set<std::string> reordering_hosts = {});

  Orders Start(bool find_cables = false) const;

  // Each returns the orders that follow, and ignores an answer that was not asked for.
  Orders On(int node, const transport::Node& survey);
  Orders On(int node, const transport::Measurement& measurement);

  bool finished() const { return awaited_.empty(); }
  // One of the nodes that have yet to answer, while it is not finished.
  int awaited_node() const { return awaited_.begin()->first; }
  const transport::FabricReport& report() const { return report_; }
  // The ids of hosts at which a flag has overtaken its bytes. The remedy needs a reboot, which
  // changes the id.
  const std::set<std::string>& reordering_hosts() const { return reordering_hosts_; }

 private:
  static constexpr int kSurvey = -1;

  Orders Answered(int node);
  void DistrustReorderingNodes();

  transport::FabricReport report_;
  uint64_t key_;
  LinkSettings probe_settings_;
  std::map<int, int> awaited_;  // By node: the index of its probe, or kSurvey.
  std::set<std::string> reordering_hosts_;
};

}  // namespace ringlet::coordinator
