#pragma once

#include "kernels/check/workload.h"
#include "model/engine_config.h"
#include "worker/engine/shard_weights.h"

namespace ringlet::worker {

// Runs the real engine for a token with no arithmetic, and notes what it asks of a device. So a new
// family's shapes are tuned with no further code.
kernels::Workload SurveyWorkload(const ShardWeights& weights, const model::Shard& shard,
                                 model::EngineConfig engine);

}  // namespace ringlet::worker
