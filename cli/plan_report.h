#pragma once

#include <string>

#include "coordinator/planner/plan.h"

namespace ringlet::cli {

// Who holds what, for people.
std::string FormatPlan(const std::string& name, const model::ModelDescription& model,
                       const coordinator::Plan& plan);

}  // namespace ringlet::cli
