#pragma once

#include <CLI/CLI.hpp>

#include "coordinator/planner/plan.h"

namespace ringlet::cli {

// The flags of the planner and of the engine config, for every command that plans a model.
void AddPlanOptions(CLI::App& app, coordinator::PlanOptions& plan);
void AddKernels(CLI::App& app, std::string& wishes);

}  // namespace ringlet::cli
