#pragma once

#include <CLI/CLI.hpp>

#include "cli/help/command_help.h"

namespace ringlet::cli {

// A flag or a command is grouped as cli/help/topics.cc says. `group("")` hides it.
CommandHelp Describe(const CLI::App& command);

// Of a command, with their dashes. The hidden ones are left out.
std::vector<std::string> FlagNames(const CLI::App& command);

// After a parse has failed: the error as a sentence, with a guess at each mistyped word.
std::string ExplainParseError(const CLI::App& program, const CLI::ParseError& error);

}  // namespace ringlet::cli
