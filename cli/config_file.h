#pragma once

#include <string>
#include <vector>

namespace ringlet::cli {

struct Setting {
  std::string name;  // A flag's, without the dashes in front.
  std::vector<std::string> values;
  std::string place;  // The file and the line, for messages.
};

// Reads a YAML map from names to values, or to lists of them. Throws InputError.
std::vector<Setting> ReadConfigFile(const std::string& path);

}  // namespace ringlet::cli
