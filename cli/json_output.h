#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace ringlet::cli {

using Json = nlohmann::ordered_json;

// Prints a report as one line. Bytes that are not UTF-8, as a path may have, are replaced.
inline void PrintJson(const Json& report) {
  fmt::print("{}\n", report.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace ringlet::cli
