#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "text/chat/python_source.h"

namespace ringlet::text {

// The fixed passages of a release of DeepSeek-V3.2, V4 or V4.1. Each release has its own, in the
// Python program that defines its chat format.
struct DeepseekRelease {
  // What surrounds a client's schemas.
  struct Passage {
    std::string before, after;
  };

  // Reads the program's constants, and never runs it. Throws InputError.
  static DeepseekRelease Read(const std::filesystem::path& encoder);

  // What opens a prompt in thinking mode. `effort` is as CheckedConversation has it. Throws
  // FieldError. V3.2 has no efforts.
  std::string Effort(const nlohmann::ordered_json& effort) const;

  bool v32 = false, v41 = false;
  bool passes_over_results = false;               // See PassesOverResults.
  std::string block_tag, call_tag, argument_tag;  // Each begins with the DSML token.
  Passage tools, response_format;
  std::string effort_passage;                  // V4.1's, which takes a number.
  std::map<std::string, std::string> efforts;  // For low, high and max: V4's text, V4.1's number.
  std::string default_effort;
};

// From V4.1-1017 on, tool results alone do not end the keeping of an assistant's reasoning. Empty
// if the encoder does not show either way.
std::optional<bool> PassesOverResults(const PythonSource& encoder);

}  // namespace ringlet::text
