#pragma once

#include <memory>
#include <span>

#include "transport/negotiated_link.h"
#include "transport/registered_arena.h"
#include "transport/wiring.h"

namespace ringlet::transport {

// RDMA writes into the peer's arena, striped over up to Arena::kFlagWords rails.
std::unique_ptr<NegotiatedLink> MakeVerbsLink(RegisteredArena& arena, std::span<const Rail> rails,
                                              int traffic_class);

}  // namespace ringlet::transport
