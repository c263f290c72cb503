#pragma once

#include "transport/fabric.h"
#include "transport/registered_arena.h"
#include "transport/rendezvous.h"

namespace ringlet::transport {

// Looks at this machine's ports as they are now, and listens on those that could carry a TCP link.
// It renews `arena` and registers it with the RoCE ports, but sends nothing.
Node SurveyNode(Listeners& listeners, RegisteredArena& arena);

}  // namespace ringlet::transport
