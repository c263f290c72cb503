#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "transport/fabric.h"

// The one encoding of the fabric's facts, for the wire and for saved reports. Readers ignore keys
// that they do not know and default those that are missing; they throw InputError.
namespace ringlet::proto {

std::string FormatNode(const transport::Node& node);
transport::Node ParseNode(std::string_view text);

std::string FormatMeasurement(const transport::Measurement& measurement);
transport::Measurement ParseMeasurement(std::string_view text);

nlohmann::json ReportToJson(const transport::FabricReport& report);
transport::FabricReport ReadReport(const std::filesystem::path& path);

}  // namespace ringlet::proto
