#pragma once

#include <string>

#include "coordinator/fabric/findings.h"

namespace ringlet {

// The ring as a picture, with each link's transport, MTU, latency and bandwidth; then the findings.
std::string FormatVerdict(const FabricVerdict& verdict);

}  // namespace ringlet
