#pragma once

#include <optional>
#include <vector>

#include "coordinator/planner/plan.h"

// What a plan's nodes could do, beyond holding the model.
namespace ringlet::coordinator {

// The longest sequence that the nodes could hold, whatever context the options ask for. It is 0 if
// they cannot hold the weights.
int64_t LongestContext(const model::ModelDescription& model, PlanOptions options, const Plan& plan);

// The plan for the nodes that are left after the worst loss, that of the one with the most memory.
// Empty if there is only one.
std::optional<Plan> PlanAfterLoss(const model::ModelDescription& model, const PlanOptions& options,
                                  const Plan& plan);

struct Links {
  double hop_seconds = 10e-6;  // For one token's activations to reach a neighbour.
  bool switchless = false;     // A ring, in which ranks relay for each other.
};

// What one token of one short sequence costs at the least.
struct DecodeCeiling {
  std::vector<int64_t> bytes;  // Of weights, by rank.
  int64_t all_reduces = 0;
  int64_t hops = 0;  // In each of those.
  double memory_seconds = 0;
  double link_seconds = 0;

  double tokens_per_second() const { return 1 / (memory_seconds + link_seconds); }
};

// The plan's speeds must be memory bandwidths, in bytes a second.
DecodeCeiling EstimateDecode(const model::ModelDescription& model, const Plan& plan,
                             const Links& links);

}  // namespace ringlet::coordinator
