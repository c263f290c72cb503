#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/config.h"

namespace ringlet::text {
class Regex;
}

namespace ringlet::model {

// The modules that a quantization lists, such as those that it leaves plain. Each is some whole
// components of a tensor's name, a pattern with `*`, or "re:" and a regular expression.
class ModuleList {
 public:
  ModuleList() = default;
  // Empty if the key is absent. Throws InputError for an expression that does not compile.
  ModuleList(const Config& quantization, std::string_view key);
  // The same for entries that were made from that key.
  ModuleList(const Config& quantization, std::string_view key, std::vector<std::string> entries);

  bool Holds(const std::string& tensor) const;

 private:
  bool Names(std::string_view module) const;

  std::set<std::string, std::less<>> names_;  // There may be one for each expert.
  std::vector<std::string> patterns_;
  std::vector<std::shared_ptr<const text::Regex>> expressions_;
};

}  // namespace ringlet::model
