#pragma once

#include <string>
#include <vector>

#include "transport/fabric.h"

// Which interface is cabled to which, going by the beacons that each heard and not by addresses.
namespace ringlet::coordinator {

struct RailEnd {
  int node = 0;
  std::string interface;
};
// The interfaces that belong in one subnet: two, or one of each node on a switch.
using RailEnds = std::vector<RailEnd>;

struct TracedCables {
  std::vector<RailEnds> rails;  // In the order of the names. Empty if there is any doubt.
  // Why the cabling cannot be told, each with its remedy.
  std::vector<std::string> doubts;
  std::vector<std::string> notes;  // On what was left out, and need not matter.
};

// Of several workers on one host, the first stands for it. Throws InputError for a report that has
// no beacons, or only one host.
TracedCables TraceCables(const transport::FabricReport& report);

}  // namespace ringlet::coordinator
