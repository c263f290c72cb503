#pragma once

#include "transport/mover.h"
#include "transport/registered_arena.h"
#include "transport/rendezvous.h"

namespace ringlet::transport {

// Makes a rank's links over `arena`, which must outlive them. It returns once every peer is ready
// to be written to. If either end of a link fails, both throw Error with that end's cause.
Links Connect(const Wiring& wiring, const Listeners& listeners, RegisteredArena& arena,
              const AbortSignal& abort);

}  // namespace ringlet::transport
