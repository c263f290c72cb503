#pragma once

#include <filesystem>

#include <nlohmann/json_fwd.hpp>

#include "transport/fabric.h"

// The reports that `ringlet doctor --json` saves. The reader ignores keys that it does not know,
// defaults those that are missing, and throws InputError.
namespace ringlet::proto {

nlohmann::json ReportToJson(const transport::FabricReport& report);
transport::FabricReport ReadReport(const std::filesystem::path& path);

}  // namespace ringlet::proto
