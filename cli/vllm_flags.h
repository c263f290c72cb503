#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ringlet::cli {

// Lets `serve` and `coordinator` take a command line or a config file that was written for vLLM.
class VllmFlags {
 public:
  // The arguments after the command, in Ringlet's spelling, and without those that it sets aside.
  std::vector<std::string> Translate(const std::vector<std::string>& given);
  // Ringlet's name for a flag with this value, or nothing if it sets that aside. Neither name has
  // dashes in front.
  std::optional<std::string> Sort(const std::string& name, const std::string& value);

  // Throws one InputError for all that would change the result.
  void CheckRefused() const;
  // Names, in one line, those that were needless.
  void LogNeedless() const;

 private:
  std::vector<std::string> needless_;
  std::vector<std::string> refused_;
};

}  // namespace ringlet::cli
