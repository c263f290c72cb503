#pragma once

#include <cstdint>

namespace ringlet::kernels {

inline constexpr int64_t kMaxExperts = 4096;

// How a row's top-k experts are selected and weighted. The default is a dense MLP.
struct Router {
  enum class Score {
    kNone,  // There are no logits: one expert has weight 1.
    kSoftmax,
    kSigmoid,
    kSqrtSoftplus,
  };

  Score score = Score::kNone;
  int64_t top_k = 1;
  bool normalise = true;  // Whether the top-k weights sum to 1...
  float scale = 1;        // ...before they are multiplied by this.
  // Group-limited routing: the top-k come from the best groups of consecutive experts, each group
  // scored by the sum of its best two.
  int64_t groups = 1;
  int64_t kept_groups = 1;
  bool shared_expert = false;  // One more, after the routed ones, that every row has.

  constexpr bool routes() const { return score != Score::kNone; }
  constexpr int64_t experts_per_token() const { return top_k + (shared_expert ? 1 : 0); }
};

}  // namespace ringlet::kernels
