#pragma once

#include <CLI/CLI.hpp>

namespace ringlet::cli {

// Adds --config, whose file can give any other flag of the command.
void AddConfigFile(CLI::App& app);

}  // namespace ringlet::cli
