#include "proto/fabric_json.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json_file.h"
#include "proto/messages.h"

namespace ringlet::transport {

using nlohmann::json;

// The library finds these by argument-dependent lookup, so they are in their types' namespace.
void to_json(json& value, Transport transport) { value = NameOf(transport); }

void from_json(const json& value, Transport& transport) {
  for (const Transport known : kTransports) {
    transport = known;
    if (NameOf(known) == value.get<std::string>()) return;
  }
  throw InputError("it names the unknown transport {:.40}", value.dump());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Port, interface, address, prefix_length, up, mtu,
                                                tcp_port, device, device_port, software,
                                                bits_per_second, rdma_mtu, gid_index,
                                                first_free_gid_index, firmware, registration_error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CableEnd, interface, roce, management, enabled, up,
                                                beacon, heard, failure)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Subnet, interface, address, prefix_length, route)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Node, name, host_id, version, kernel, local_name,
                                                management, ports, hidden_devices, memlock_bytes,
                                                available_memory_bytes, pinned_gid_index,
                                                kexec_handover, driver_pools_memory, cable_ends,
                                                subnets)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Measurement, failure, latency_seconds,
                                                bytes_per_second, receive_errors, wrong_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probe, a, b, transport, port_a, port_b, measured)

}  // namespace ringlet::transport

namespace ringlet::proto {

using nlohmann::json;

namespace {

constexpr int kReportFormat = 1;

transport::Node CheckedNode(const json& value) {
  auto node = WithIntegers(value, {"bits_per_second"}).get<transport::Node>();
  if (node.name.empty() || node.host_id.empty()) throw InputError("a node has no name or host_id");
  if (std::max(node.ports.size(), node.cable_ends.size()) > kMaxPorts)
    throw InputError("{} has over {} ports", node.name, kMaxPorts);
  return node;
}

void CheckProbe(const transport::Probe& probe, const std::vector<transport::Node>& nodes) {
  const auto has_port = [&](int node, int port) {
    return port >= transport::Probe::kManagement && port < std::ssize(nodes[node].ports);
  };
  if (probe.a < 0 || probe.a >= probe.b || probe.b >= std::ssize(nodes) ||
      !has_port(probe.a, probe.port_a) || !has_port(probe.b, probe.port_b)) {
    throw InputError("a probe names a node or a port that is not there");
  }
}

transport::FabricReport CheckedReport(const json& value) {
  if (value.at("format") != kReportFormat) {
    throw InputError("its format is {:.20}, not {}", value.at("format").dump(), kReportFormat);
  }
  const json probes = WithIntegers(value.at("probes"), {"latency_seconds", "bytes_per_second"});
  transport::FabricReport report{.probes = probes.get<std::vector<transport::Probe>>()};
  if (value.at("transport") != "auto")
    report.wanted = value.at("transport").get<transport::Transport>();
  for (const json& node : value.at("nodes")) report.nodes.push_back(CheckedNode(node));
  if (report.nodes.empty() || report.nodes.size() > kMaxRanks) {
    throw InputError("it has {} nodes, and a ring has 1 to {}", report.nodes.size(), kMaxRanks);
  }
  for (const transport::Probe& probe : report.probes) CheckProbe(probe, report.nodes);
  return report;
}

}  // namespace

json ReportToJson(const transport::FabricReport& report) {
  return {{"format", kReportFormat},
          {"transport", report.wanted ? json(*report.wanted) : json("auto")},
          {"nodes", report.nodes},
          {"probes", report.probes}};
}

transport::FabricReport ReadReport(const std::filesystem::path& path) {
  const json value = ReadJsonObject(path);
  std::string problem;
  try {
    return CheckedReport(value);
  } catch (const json::exception& error) {
    problem = error.what();
    problem.erase(0, problem.find(' ') + 1);
  } catch (const InputError& error) {
    problem = error.what();
  }
  throw InputError(
      "{} is not a report that this version can read: {}. Save one with `ringlet doctor --json`.",
      path.string(), problem);
}

}  // namespace ringlet::proto
