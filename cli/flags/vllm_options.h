#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

// The flags that Ringlet has because vLLM does.
namespace ringlet::cli {

void AddConfigOverrides(CLI::App& app, ModelArguments& model);
void AddServerDefaults(CLI::App& app, ServeArguments& serve);
void AddNodes(CLI::App& app, NodeArguments& nodes);

}  // namespace ringlet::cli
