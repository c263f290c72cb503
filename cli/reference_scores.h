#pragma once

#include <cstdint>
#include <vector>

#include "coordinator/served_model.h"

namespace ringlet::cli {

// The log-probability of each token but the first, from the reference back end in this process,
// with nothing rounded. For small models.
std::vector<float> ReferenceScores(const coordinator::ServedModel& model,
                                   const std::vector<int32_t>& tokens);

}  // namespace ringlet::cli
