#pragma once

#include <string>
#include <vector>

#include "transport/fabric.h"

// Which ports could reach each other, going by their addresses alone.
namespace ringlet::coordinator {

const transport::Port& PortOf(const transport::Node& node, int index);

// "10.0.1.7/24".
std::string AddressOf(const transport::Port& port);
// "rocep1s0f0 (enp1s0f0np0)", or the interface alone.
std::string NameOf(const transport::Port& port);
// The host's name, with the node's number if several nodes have that name.
std::string NodeName(const transport::FabricReport& report, int node);

// Whether either port's subnet holds the other's address.
bool SubnetsOverlap(const transport::Port& a, const transport::Port& b);
// Whether both are in the same subnet, at different addresses.
bool ShareSubnet(const transport::Port& a, const transport::Port& b);

bool SameHost(const transport::FabricReport& report, int a, int b);
bool CanDoVerbs(const transport::Port& port);

// The probes that it would take to try `transport` between nodes a < b: over each cable that they
// seem to share, or within their host.
std::vector<transport::Probe> DirectPaths(const transport::FabricReport& report, int a, int b,
                                          transport::Transport transport);

// For a probe between hosts that shares no cable.
bool OverManagement(const transport::FabricReport& report, const transport::Probe& probe);

// For each node, the lowest node that it can reach through `probes` that passed.
std::vector<int> Islands(size_t nodes, const std::vector<transport::Probe>& probes);

}  // namespace ringlet::coordinator
