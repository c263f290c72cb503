#include "coordinator/fabric/inspection.h"

#include <algorithm>

#include "coordinator/fabric/probing.h"
#include "core/hash.h"

namespace ringlet::coordinator {

Inspection::Inspection(int nodes, std::optional<transport::Transport> wanted, uint64_t key,
                       const LinkSettings& probes, std::set<std::string> reordering_hosts)
    : report_{wanted, std::vector<transport::Node>(nodes)},
      key_(key),
      probe_settings_(probes),
      reordering_hosts_(std::move(reordering_hosts)) {
  for (int node = 0; node < nodes; ++node) awaited_[node] = kSurvey;
}

Inspection::Orders Inspection::Start(bool find_cables) const {
  Orders orders;
  for (const auto& [node, what] : awaited_)
    orders.emplace_back(node, proto::Survey{key_, find_cables});
  return orders;
}

Inspection::Orders Inspection::On(int node, const transport::Node& survey) {
  if (!awaited_.contains(node) || awaited_[node] != kSurvey) return {};
  report_.nodes[node] = survey;
  return Answered(node);
}

Inspection::Orders Inspection::On(int node, const transport::Measurement& measurement) {
  if (!awaited_.contains(node) || awaited_[node] == kSurvey) return {};
  transport::Probe& probe = report_.probes[awaited_[node]];
  transport::Measurement& both = probe.measured;
  if (measurement.wrong_bytes && probe.transport == transport::Transport::kVerbs)
    reordering_hosts_.insert(report_.nodes[node].host_id);
  if (awaited_.contains(node == probe.a ? probe.b : probe.a)) {
    both = measurement;
    return Answered(node);
  }
  // An end that fails hangs up, and may do so before it reports. So both ends' errors are kept.
  if (!both.failure.empty() && !measurement.failure.empty()) both.failure += " ";
  both.failure += measurement.failure;
  both.latency_seconds = std::max(both.latency_seconds, measurement.latency_seconds);
  both.bytes_per_second = std::min(both.bytes_per_second, measurement.bytes_per_second);
  both.wrong_bytes |= measurement.wrong_bytes;
  both.receive_errors += measurement.receive_errors;
  return Answered(node);
}

// The setting is the NIC's, and a probe catches it only by luck: one that passed proves nothing.
void Inspection::DistrustReorderingNodes() {
  const auto reorders = [&](int node) {
    return reordering_hosts_.contains(report_.nodes[node].host_id);
  };
  for (transport::Probe& probe : report_.probes) {
    if (probe.transport != transport::Transport::kVerbs || !probe.measured.failure.empty())
      continue;
    if (!reorders(probe.a) && !reorders(probe.b)) continue;
    probe.measured.failure = "In another probe of one of these nodes, a flag overtook its bytes.";
    probe.measured.wrong_bytes = true;
  }
}

Inspection::Orders Inspection::Answered(int node) {
  awaited_.erase(node);
  if (!awaited_.empty()) return {};
  DistrustReorderingNodes();
  Orders orders;
  for (const transport::Probe& probe : NextProbes(report_)) {
    const auto index = static_cast<int>(report_.probes.size());
    report_.probes.push_back(probe);
    awaited_[probe.a] = awaited_[probe.b] = index;
    auto [for_a, for_b] = ProbeWirings(report_, probe, Mix(key_, index), probe_settings_);
    orders.emplace_back(probe.a, proto::ProbeOrder{std::move(for_a)});
    orders.emplace_back(probe.b, proto::ProbeOrder{std::move(for_b)});
  }
  return orders;
}

}  // namespace ringlet::coordinator
