#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "core/function_ref.h"

namespace ringlet::inline core {

// Returns what `task` returns in a fork of this process: from 1 to 4,096 bytes. Returns nothing if
// it throws, crashes, or passes a limit. It must never wait: a fork that sleeps is taken to need a
// lock that another thread held, and is replaced. Throws Error if it cannot be started, or gets no
// processor.
std::optional<std::string> RunContained(FunctionRef<std::string()> task,
                                        std::chrono::seconds processor_time, int64_t more_bytes);

}  // namespace ringlet::inline core
