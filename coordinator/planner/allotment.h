#pragma once

#include <span>
#include <vector>

#include "coordinator/planner/plan.h"
#include "proto/messages.h"

namespace ringlet::coordinator {

// A plan, with its shards dealt out to a ring.
struct Allotment {
  Plan plan;                         // Its ranks are in the order of the ring...
  std::vector<Rank> places;          // ...and this is where the planner had each.
  std::vector<int64_t> plan_memory;  // What the planner was given.
};

// Whether every rank's pages hold the same, snapshots included, as with MLA.
bool HasSameCaches(const model::ModelDescription& model, const Plan& plan);

// Lets as many workers as can keep the weights that they hold, in memory or else on disk, unless
// that costs much KV cache. If that cache can be kept too, it keeps its size.
// `memory` is by rank, and counts those weights as free. The plan may not fit.
Allotment Allot(const model::ModelDescription& model, const proto::ModelSource& source,
                const PlanOptions& options, std::span<const proto::Hello> workers,
                const std::vector<int64_t>& memory);

}  // namespace ringlet::coordinator
