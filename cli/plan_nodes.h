#pragma once

#include <vector>

#include "cli/commands.h"
#include "coordinator/planner/node_presets.h"
#include "coordinator/planner/outlook.h"

namespace ringlet::cli {

// The cluster that the flags of `plan` describe. Each list is by rank.
struct PlanNodes {
  std::vector<coordinator::NodePreset> presets;  // Empty without --node.
  std::vector<int64_t> memory;                   // What a worker may use.
  std::vector<double> bandwidths;                // In bytes a second. Empty if unknown.
  coordinator::Links links;
};

// Throws InputError.
PlanNodes ReadPlanNodes(const PlanArguments& arguments);

}  // namespace ringlet::cli
