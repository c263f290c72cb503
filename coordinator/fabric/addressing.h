#pragma once

#include <string>
#include <vector>

#include "coordinator/fabric/cabling.h"

namespace ringlet::coordinator {

// For each rail, each end's address, such as "10.77.0.1/24". A rail that has a subnet of its own
// keeps it. Any other gets one that overlaps no address or route of any node. Throws Error if there
// are too few of those.
std::vector<std::vector<std::string>> AddressRails(const transport::FabricReport& report,
                                                   const std::vector<RailEnds>& rails);

}  // namespace ringlet::coordinator
