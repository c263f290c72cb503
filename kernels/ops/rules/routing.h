#pragma once

#include <cmath>

#include "core/hash.h"
#include "core/host_device.h"
#include "kernels/ops/moe.h"
#include "kernels/ops/rules/activations.h"

// What every back end's router computes in the same way.
namespace ringlet::kernels {

// The row whose logits and token choose the experts of row r.
constexpr int64_t RoutedAs(const RouterInputs& inputs, int64_t r) {
  while (r > 0 && inputs.rows.size > 0 && inputs.rows[r].idle()) --r;
  return r;
}

constexpr int32_t ExpertByToken(const Router& router, const RouterInputs& inputs, int64_t r,
                                int64_t choice) {
  return inputs.table[(inputs.rows[r].idle() ? 0 : inputs.rows[r].token) * router.top_k + choice];
}

RINGLET_HOST_DEVICE float SharedWeight(const RouterInputs& inputs, int64_t r) {
  return inputs.shared_logits.size > 0 ? Sigmoid(inputs.shared_logits[r]) : 1;
}

// The digest takes in the sum of these, which any number of threads can add up.
constexpr uint64_t DigestOfChoice(int64_t place, int32_t expert) {
  return Mix(Mix(0, place), expert);
}

// A softmax keeps the order of the logits, so they stand for it until the top-k are known.
RINGLET_HOST_DEVICE float ScoreOf(Router::Score score, float logit) {
  if (score == Router::Score::kSigmoid) return Sigmoid(logit);
  if (score != Router::Score::kSqrtSoftplus) return logit;
  return std::sqrt(Softplus(logit));
}

// The lower group wins a tie.
constexpr bool KeepsGroup(const Router& router, const float* merits, int64_t group) {
  int64_t ahead = 0;
  for (int64_t other = 0; other < router.groups; ++other) {
    ahead += other < group ? merits[other] >= merits[group] : merits[other] > merits[group];
  }
  return ahead < router.kept_groups;
}

// Sets the weights of a row's top-k experts. A softmax needs the largest logit and, unless it is
// normalised over the top-k, the sum of every exp(logit - largest).
RINGLET_HOST_DEVICE void WeighAssignments(const Router& router, const float* logits, float largest,
                                          float all_odds, Routing::Assignment* assignments) {
  const bool softmax = router.score == Router::Score::kSoftmax;
  float total = 1e-20F;  // A token may have been given experts that all score zero.
  for (int64_t p = 0; p < router.top_k; ++p) {
    const float logit = logits[assignments[p].expert];
    total += assignments[p].weight =
        softmax ? std::exp(logit - largest) : ScoreOf(router.score, logit);
  }
  if (!router.normalise) total = softmax ? all_odds : 1;
  for (int64_t p = 0; p < router.top_k; ++p)
    assignments[p].weight = assignments[p].weight / total * router.scale;
}

}  // namespace ringlet::kernels
