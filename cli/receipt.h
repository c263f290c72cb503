#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>

#include "cli/json_output.h"

namespace ringlet::cli {

// What `qualify` has found so far. Unless it is `quiet`, it prints each entry.
struct Receipt {
  void Note(const std::string& name, std::string_view result, const std::string& detail) {
    json["checks"].push_back({{"name", name}, {"result", result}, {"detail", detail}});
    if (!quiet) fmt::print("{:<9} {}: {}\n", result, name, detail);
  }

  void Record(const std::string& name, const Json& figures, const std::string& text) {
    json["measurements"].emplace_back(Json{{"name", name}}).update(figures);
    if (!quiet) fmt::print("{:<9} {}: {}\n", "measured", name, text);
  }

  bool quiet = false;
  Json json;
};

}  // namespace ringlet::cli
