#pragma once

#include <string>

#include "coordinator/fabric/findings.h"

namespace ringlet::cli {

// The ring as a picture, with each link's transport, MTU, latency and bandwidth; then the findings.
std::string FormatVerdict(const coordinator::FabricVerdict& verdict);

}  // namespace ringlet::cli
