#pragma once

#include <cstdint>

namespace ringlet::model {

// mHC: a residual of several copies, which each sublayer reads and mixes by the token's own
// weights.
struct HyperConnections {
  int64_t hc_mult = 0;     // The copies.
  int64_t iterations = 0;  // Of Sinkhorn's.
  float epsilon = 0;
  bool lagged = false;     // A sublayer reads the residual by the weights of the one before it.
  bool mean_head = false;  // The LM head reads the mean of the copies.

  int64_t coefficients() const { return hc_mult * (2 + hc_mult); }
};

}  // namespace ringlet::model
