#include "cli/netplan.h"

#include <map>

#include <fmt/format.h>

#include "cli/terminal/text_layout.h"
#include "coordinator/fabric/addressing.h"
#include "coordinator/fabric/paths.h"

namespace ringlet::cli {
namespace {

// The name that NVIDIA's playbook uses. netplan would merge a second file with that one.
constexpr const char* kNetplanPath = "/etc/netplan/40-cx7.yaml";

// A host's name cannot end it.
std::string YamlComment(std::string_view text, const std::string& indent = "") {
  return Wrap(text, indent + "# ", indent + "# ");
}

std::string FormatEthernet(const transport::FabricReport& report, const coordinator::RailEnds& rail,
                           size_t end, const std::string& address) {
  const auto& [node, interface] = rail[end];
  std::vector<std::string> peers, old;
  for (const coordinator::RailEnd& peer : rail) {
    if (peer.node == node) continue;
    peers.push_back(
        fmt::format("{} on {}", peer.interface, coordinator::NodeName(report, peer.node)));
  }
  for (const transport::Subnet& subnet : report.nodes[node].subnets) {
    const std::string had = fmt::format("{}/{}", subnet.address, subnet.prefix_length);
    if (subnet.interface == interface && !subnet.route && had != address) old.push_back(had);
  }
  std::string about = fmt::format("To {}.", fmt::join(peers, ", "));
  if (!old.empty())
    about += fmt::format(" If another file gives it {}, remove that.", fmt::join(old, " and "));
  // Unless it is optional, a node's boot waits two minutes for a neighbour that is off.
  return fmt::format("{}    {}: {{addresses: [{}], mtu: 9000, optional: true}}\n",
                     YamlComment(about, "    "), interface, address);
}

// By the node's name.
std::map<std::string, std::string> NetplanFiles(const transport::FabricReport& report,
                                                const std::vector<coordinator::RailEnds>& rails) {
  const auto addresses = coordinator::AddressRails(report, rails);
  std::map<std::string, std::string> files;
  for (size_t rail = 0; rail < rails.size(); ++rail) {
    for (size_t end = 0; end < rails[rail].size(); ++end) {
      const std::string node = coordinator::NodeName(report, rails[rail][end].node);
      std::string& file = files[node];
      if (file.empty()) {
        file = YamlComment(fmt::format("{}: {}", node, kNetplanPath)) +
               "network:\n  version: 2\n  ethernets:\n";
      }
      file += FormatEthernet(report, rails[rail], end, addresses[rail][end]);
    }
  }
  return files;
}

}  // namespace

int SuggestNetplan(const transport::FabricReport& report, Json json) {
  const auto [rails, doubts, notes] = coordinator::TraceCables(report);
  const std::map<std::string, std::string> files = NetplanFiles(report, rails);
  if (!json.is_null()) {
    json["suggestion"] = {
        {"path", kNetplanPath}, {"files", files}, {"doubts", doubts}, {"notes", notes}};
    PrintJson(json);
  } else if (!doubts.empty()) {
    fmt::print("The cabling cannot be told, so no file is suggested.\n\n");
    for (const std::string& doubt : doubts) fmt::print("{}", Wrap(doubt, "Problem: ", "  "));
    for (const std::string& note : notes) fmt::print("{}", Wrap(note, "Note: ", "  "));
  } else {
    fmt::print("{}", YamlComment(files.empty()
                                     ? "No cable needs an address."
                                     : "Nothing has been changed. Save each file on its node with "
                                       "mode 600, run `sudo netplan apply` there, and check the "
                                       "ring with `ringlet doctor`."));
    for (const std::string& note : notes) fmt::print("{}", YamlComment("Note: " + note));
    for (const auto& [node, file] : files) fmt::print("---\n{}", file);
  }
  return doubts.empty() ? 0 : 1;
}

}  // namespace ringlet::cli
