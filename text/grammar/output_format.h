#pragma once

#include <string>
#include <vector>

#include <nlohmann/json.hpp>

namespace ringlet::text {

// What a client wants the content of a reply to be.
struct OutputFormat {
  enum class Kind { kText, kJson, kRegex, kChoice, kGrammar };

  Kind kind = Kind::kText;
  std::string field;               // That asked for it.
  nlohmann::ordered_json schema;   // For kJson.
  bool compact = false;            // For kJson: on one line, with a space after , and : alone.
  std::vector<std::string> texts;  // The choices, or the one regular expression or grammar.
};

}  // namespace ringlet::text
