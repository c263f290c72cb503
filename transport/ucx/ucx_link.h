#pragma once

#include <memory>
#include <optional>
#include <span>

#include "transport/negotiated_link.h"
#include "transport/schedule/arena.h"
#include "transport/wiring.h"

namespace ringlet::transport {

// Carries each write as a UCP active message. UCX chooses among its transports, but may use only
// the devices of `rails`: on a switchless ring, the others lead elsewhere.
std::unique_ptr<NegotiatedLink> MakeUcxLink(Arena own, std::span<const Rail> rails,
                                            std::optional<int> traffic_class);

}  // namespace ringlet::transport
