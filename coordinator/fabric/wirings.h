#pragma once

#include <array>
#include <vector>

#include "coordinator/fabric/topology.h"

// What workers are told, so that both ends of a link make it the same way.
namespace ringlet::coordinator {

// As in Wiring.
struct LinkSettings {
  Duration timeout{};
  std::optional<int> traffic_class;
};

// For nodes probe.a and probe.b, as ranks 0 and 1.
std::array<transport::Wiring, 2> ProbeWirings(const transport::FabricReport& report,
                                              const transport::Probe& probe, uint64_t key,
                                              const LinkSettings& settings);

// By rank.
std::vector<transport::Wiring> RingWirings(const transport::FabricReport& report,
                                           const Topology& topology, uint64_t key,
                                           const LinkSettings& settings);

}  // namespace ringlet::coordinator
