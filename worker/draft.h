#pragma once

#include <array>

#include "core/speculation.h"
#include "kernels/operands.h"

namespace ringlet {

// A guess at how one sequence goes on.
struct Draft {
  TokenRow last;  // Its last token, which the model is yet to be fed.
  Sampling sampling;
  int32_t most = 0;

  // The drafter's to fill in.
  int32_t count = 0;
  std::array<int32_t, kMaxDrafts> tokens{};
};

}  // namespace ringlet
