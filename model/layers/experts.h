#pragma once

#include "kernels/ops/glu.h"
#include "kernels/ops/router.h"
#include "model/layers/buffer.h"

namespace ringlet::model {

// Experts behind a router. The defaults make a dense MLP.
struct ExpertsBlock {
  int64_t channels = 0;
  int64_t experts = 1;  // Routed ones.
  kernels::Router router;
  bool router_bias = false;  // Added to the scores for the top-k, but not for the weights.
  bool hashed = false;       // The token id selects the experts.
  int64_t shared_channels = 0;
  kernels::Glu glu;
  bool gated_shared = false;  // The shared expert has a sigmoid gate.
  // Unless it is 0, the routed experts work on a projection to this width, and their sum is normed.
  int64_t latent = 0;

  int64_t experts_in_all() const { return experts + (router.shared_expert ? 1 : 0); }
  int64_t ChannelsOf(int64_t expert) const { return expert < experts ? channels : shared_channels; }
  // What the grouped GEMMs route by. Beside latent experts, the shared one runs apart.
  kernels::Router joint_router() const {
    kernels::Router joint = router;
    joint.shared_expert &= latent == 0;
    return joint;
  }
  Buffers buffers(const RankSetup& rank, int64_t layer) const;
};

// The names of the buffers of experts that run together. A layer may have two such groups.
struct ExpertBuffers {
  std::string_view experts, offsets, assignments, choices, hidden;
};

inline constexpr ExpertBuffers kJointExperts = {"experts", "offsets", "assignments", "choices",
                                                "hidden"};
inline constexpr ExpertBuffers kSharedExpert = {
    "shared_expert", "shared_offsets", "shared_assignments", "shared_choices", "shared_hidden"};

}  // namespace ringlet::model
