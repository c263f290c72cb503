#pragma once

#include <CLI/CLI.hpp>

#include "cli/vllm_flags.h"

namespace ringlet::cli {

// Adds --config, whose file can give any other flag of the command. The file may also be one that
// was written for the command `lender`, whose other settings are passed over unread.
void AddConfigFile(CLI::App& app, VllmFlags* vllm = nullptr, const CLI::App* lender = nullptr);

}  // namespace ringlet::cli
