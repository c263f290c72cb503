#pragma once

#include <map>
#include <string>
#include <string_view>

#include "model/checkpoint/safetensors.h"

namespace ringlet::model {

// Reads a header's JSON straight into its entries, and checks each on its own against the limits
// of safetensors.h as it goes. Offsets count from the data area. Throws InputError.
std::map<std::string, StoredTensor> ParseEntries(std::string_view text, const std::string& origin);

[[noreturn]] void FailMalformedSafetensors(const std::string& origin, std::string_view problem);

}  // namespace ringlet::model
