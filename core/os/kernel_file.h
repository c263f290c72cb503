#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

namespace ringlet::inline core {

// In a file of /proc or /sys, the number after `label` on the first line that starts with it.
inline std::optional<int64_t> ReadNumber(const std::filesystem::path& path,
                                         std::string_view label = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    int64_t number = 0;
    if (line.starts_with(label) && std::istringstream(line.substr(label.size())) >> number) {
      return number;
    }
  }
  return std::nullopt;
}

}  // namespace ringlet::inline core
