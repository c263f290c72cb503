#pragma once

#include <memory>

#include "core/os/file.h"
#include "transport/link.h"
#include "transport/schedule/arena.h"

namespace ringlet::transport {

// Frames writes over a connected socket, and receives them straight into the arena.
std::unique_ptr<Link> MakeTcpLink(Descriptor socket, Arena own);

}  // namespace ringlet::transport
