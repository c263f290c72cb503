#pragma once

#include <CLI/CLI.hpp>

#include "cli/vllm_flags.h"

namespace ringlet::cli {

// Adds --config, whose file can give any other flag of the command.
void AddConfigFile(CLI::App& app, VllmFlags* vllm = nullptr);

}  // namespace ringlet::cli
