#pragma once

#include <vector>

#include "transport/fabric.h"

namespace ringlet::coordinator {

// The next probes to run, no two on the same node; none once the report is complete.
//
// Each pair of nodes goes down the transports until one works, trying every cable between them at
// each. Only if that leaves islands are these joined over the management network. A transport that
// was asked for by name is the only one tried.
std::vector<transport::Probe> NextProbes(const transport::FabricReport& report);

}  // namespace ringlet::coordinator
