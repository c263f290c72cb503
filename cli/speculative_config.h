#pragma once

#include <string_view>

#include "core/speculation.h"

namespace ringlet::cli {

// Reads the JSON object of --speculative-config, which has vLLM's keys. Throws InputError.
Speculation ParseSpeculativeConfig(std::string_view text);

}  // namespace ringlet::cli
