#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "cli/help/command_help.h"

// What the help says beyond the flags' own descriptions: their groups, and examples.
namespace ringlet::cli {

struct HelpTopic {
  std::string_view title;
  std::string_view names;  // Of flags or commands, with spaces between them.
};

// In the order of the help. The last of each takes all that the others do not name.
std::span<const HelpTopic> CommandTopics();
std::span<const HelpTopic> FlagTopics();

// `path` is as in CommandHelp.
std::vector<HelpExample> ExamplesOf(std::string_view path);

}  // namespace ringlet::cli
