#pragma once

#include <span>

#include "transport/abort_signal.h"
#include "transport/fabric.h"

// Finds which interfaces share a wire, with no address on them and no privilege: each sends a
// random number to IPv6's all-nodes group, which no router forwards, and notes those that it hears.
namespace ringlet::transport {

// Fills in each end's `beacon`, `heard` and `failure`. It takes three seconds, which must overlap
// with the other nodes'. The management interface only listens. Throws Error only if aborted.
void ExchangeBeacons(std::span<CableEnd> ends, const AbortSignal& abort);

}  // namespace ringlet::transport
