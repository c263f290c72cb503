#pragma once

#include <optional>
#include <string>

#include "coordinator/planner/plan.h"

namespace ringlet::coordinator {

// Changes of which any one makes a model fit. Each has been planned, and found to.
struct Remedies {
  std::optional<int64_t> cache_tokens;  // The largest cache.
  std::optional<int64_t> workers;       // The fewest, if more are like the rank that is shortest.
  int64_t extra_bytes = 0;              // For each worker.
};

// These are for a plan that does not fit.
Remedies FindRemedies(const model::ModelDescription& model, const PlanOptions& options,
                      const Plan& plan);
std::string ExplainMisfit(const PlanOptions& options, const Plan& plan, const Remedies& remedies);

}  // namespace ringlet::coordinator
