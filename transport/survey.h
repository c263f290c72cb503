#pragma once

#include "transport/abort_signal.h"
#include "transport/fabric.h"
#include "transport/registered_arena.h"
#include "transport/rendezvous.h"

namespace ringlet::transport {

// Looks at this machine's ports as they are now, and listens on those that could carry a TCP link.
// It renews `arena` and registers it with the RoCE ports, but sends nothing.
Node SurveyNode(Listeners& listeners, RegisteredArena& arena);

// Adds to a surveyed node the subnets in use, and up to `most_ends` interfaces with what each hears
// of the other nodes, which must be doing the same. It changes no setting.
void SurveyCables(Node& node, size_t most_ends, const AbortSignal& abort);

}  // namespace ringlet::transport
