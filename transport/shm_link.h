#pragma once

#include <memory>

#include "core/os/file.h"
#include "transport/link.h"
#include "transport/schedule/arena.h"

namespace ringlet::transport {

// Copies straight into the peer's arena, which `peer_memory` keeps mapped. `socket` carries no
// data: it wakes a sleeping peer, and shows when the peer is gone.
std::unique_ptr<Link> MakeShmLink(Descriptor socket, Arena own,
                                  std::shared_ptr<std::byte> peer_memory);

}  // namespace ringlet::transport
