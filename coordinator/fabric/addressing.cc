#include "coordinator/fabric/addressing.h"

#include <algorithm>
#include <array>

#include "coordinator/fabric/paths.h"
#include "core/error.h"

namespace ringlet::coordinator {
namespace {

// One range in each of the private blocks, since a VPN may route a whole block.
constexpr std::array kRailRanges = {"10.77", "172.27", "192.168"};
constexpr int kSubnetsInRange = 256;

transport::Port AsPort(const transport::Subnet& subnet) {
  return {.address = subnet.address, .prefix_length = subnet.prefix_length};
}

// Empty unless each end has one address, in a subnet that they share with no other interface.
std::vector<std::string> SoundAddresses(const transport::FabricReport& report,
                                        const RailEnds& rail) {
  std::vector<transport::Port> own(rail.size()), others;
  for (int node = 0; node < std::ssize(report.nodes); ++node) {
    for (const transport::Subnet& subnet : report.nodes[node].subnets) {
      if (subnet.route) continue;
      const auto end = std::ranges::find_if(rail, [&](const RailEnd& each) {
        return SameHost(report, each.node, node) && each.interface == subnet.interface;
      });
      if (end == rail.end()) {
        others.push_back(AsPort(subnet));
      } else if (end->node == node) {
        transport::Port& port = own[end - rail.begin()];
        if (!port.address.empty()) return {};
        port = AsPort(subnet);
      }
    }
  }
  std::vector<std::string> addresses;
  for (const transport::Port& port : own) {
    const auto fits = [&](const transport::Port& peer) {
      return &peer == &port ||
             (ShareSubnet(port, peer) && port.prefix_length == peer.prefix_length);
    };
    const auto clashes = [&](const transport::Port& other) { return SubnetsOverlap(port, other); };
    const bool self_assigned = port.address.starts_with("169.254.");
    if (self_assigned || !std::ranges::all_of(own, fits) || std::ranges::any_of(others, clashes))
      return {};
    addresses.push_back(AddressOf(port));
  }
  return addresses;
}

// The first three bytes of the next free /24. `tried` counts those that are used up.
std::string NextFreeSubnet(const transport::FabricReport& report, int& tried) {
  while (tried < std::ssize(kRailRanges) * kSubnetsInRange) {
    std::string stem =
        fmt::format("{}.{}", kRailRanges.at(tried / kSubnetsInRange), tried % kSubnetsInRange);
    ++tried;
    const transport::Port wanted{.address = stem + ".0", .prefix_length = 24};
    const auto uses_it = [&](const transport::Node& node) {
      return std::ranges::any_of(node.subnets, [&](const transport::Subnet& subnet) {
        return SubnetsOverlap(wanted, AsPort(subnet));
      });
    };
    if (std::ranges::none_of(report.nodes, uses_it)) return stem;
  }
  throw Error(
      "The nodes' addresses and routes leave too few subnets free in {}.0.0/16, {}.0.0/16 and "
      "{}.0.0/16. Choose a subnet for each rail by hand.",
      kRailRanges[0], kRailRanges[1], kRailRanges[2]);
}

}  // namespace

std::vector<std::vector<std::string>> AddressRails(const transport::FabricReport& report,
                                                   const std::vector<RailEnds>& rails) {
  std::vector<std::vector<std::string>> all;
  int tried = 0;
  for (const RailEnds& rail : rails) {
    std::vector<std::string>& addresses = all.emplace_back(SoundAddresses(report, rail));
    if (!addresses.empty()) continue;
    const std::string stem = NextFreeSubnet(report, tried);
    for (size_t end = 1; end <= rail.size(); ++end)
      addresses.push_back(fmt::format("{}.{}/24", stem, end));
  }
  return all;
}

}  // namespace ringlet::coordinator
