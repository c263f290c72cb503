#pragma once

#include <vector>

#include "kernels/ops/backend.h"
#include "proto/messages.h"
#include "worker/collective/collective.h"

namespace ringlet::worker {

// Times each all-reduce on its own, back to back, as this rank sees it. Throws Error for a wrong
// sum.
std::vector<proto::CollectiveTiming> RunCollectiveBench(const proto::CollectiveBench& bench,
                                                        kernels::Backend& backend,
                                                        Collective& collective);

// Throws Error if an all-reduce fails, or gives a wrong sum.
void CheckSum(kernels::Backend& backend, Collective& collective);

}  // namespace ringlet::worker
