#pragma once

#include <limits>

#include "kernels/ops/router.h"
#include "model/layers/buffer.h"

namespace ringlet::model {

// SwiGLU experts behind a router. The defaults make a dense MLP.
struct ExpertsBlock {
  int64_t channels = 0;
  int64_t experts = 1;  // Routed ones.
  kernels::Router router;
  bool router_bias = false;  // Added to the scores for the top-k, but not for the weights.
  bool hashed = false;       // The token id selects the experts.
  int64_t shared_channels = 0;
  float limit = std::numeric_limits<float>::infinity();  // Clamps the inputs of SwiGLU.

  int64_t experts_in_all() const { return experts + (router.shared_expert ? 1 : 0); }
  int64_t ChannelsOf(int64_t expert) const { return expert < experts ? channels : shared_channels; }
  Buffers buffers(const RankSetup& rank, int64_t layer) const;
};

}  // namespace ringlet::model
