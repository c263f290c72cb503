#pragma once

#include "transport/fabric.h"
#include "transport/registered_arena.h"
#include "transport/rendezvous.h"

namespace ringlet::transport {

// Makes the one link of a two-rank wiring, and sends checked bytes both ways while the peer does
// the same. A failure is part of the result.
Measurement ProbeLink(const Wiring& wiring, const Listeners& listeners, RegisteredArena& arena,
                      const AbortSignal& abort);

}  // namespace ringlet::transport
