#pragma once

#include <optional>
#include <string>

#include "coordinator/planner/plan.h"

namespace ringlet::coordinator {

// Any one of these changes makes the model fit. Each has been checked by planning it.
struct Remedies {
  std::optional<int64_t> cache_tokens;  // The largest KV cache.
  std::optional<int64_t> workers;       // The fewest, if new ones are like the fullest rank.
  int64_t extra_bytes = 0;              // For each worker.
};

// These are for a plan that does not fit.
Remedies FindRemedies(const model::ModelDescription& model, const PlanOptions& options,
                      const Plan& plan);
std::string ExplainMisfit(const PlanOptions& options, const Plan& plan, const Remedies& remedies);

}  // namespace ringlet::coordinator
