#pragma once

#include "transport/fabric.h"
#include "transport/registered_arena.h"

namespace ringlet::transport {

// Adds a port for each RoCE port that this process can open, with its interface's facts taken from
// `interfaces`, and lists the devices that it cannot. Registers `arena` with those in use.
void SurveyVerbs(const std::vector<Port>& interfaces, RegisteredArena& arena, Node& node);

}  // namespace ringlet::transport
