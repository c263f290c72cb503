#pragma once

#include <array>

#include "core/speculation.h"
#include "kernels/ops/rows.h"

namespace ringlet::worker {

// The draft tokens proposed for one sequence.
struct Draft {
  kernels::TokenRow last;  // Its last token, which is yet to be computed.
  Sampling sampling;
  int32_t most = 0;

  // The drafter's to fill in.
  int32_t count = 0;
  std::array<int32_t, kMaxDrafts> tokens{};
};

}  // namespace ringlet::worker
