#pragma once

#include "kernels/cuda/block.cuh"
#include "kernels/ops/rules/routing.h"
#include "kernels/ops/rules/sampling.h"

// The steps of the MoE router, for the kernels that route.
namespace ringlet::kernels::cuda {

using Assignment = Routing::Assignment;

// A sort key for the scores, the lower index first among equals. Even for NaN it has neither all
// bits clear nor all set.
__device__ inline uint64_t RankingOf(const float* merits, int index) {
  return uint64_t{Min(OrderKey(merits[index]), 0xFFFFFFFE)} << 32 | ~static_cast<uint32_t>(index);
}

// The warp finds the best ranking below `ceiling`.
__device__ inline uint64_t BestBelow(const float* merits, int count, uint64_t ceiling) {
  uint64_t best = 0;
  for (int i = Lane(); i < count; i += kLanes) {
    if (RankingOf(merits, i) < ceiling) best = Max(best, RankingOf(merits, i));
  }
  return WarpReduce(best, Larger());
}

__device__ inline int IndexOf(uint64_t ranking) {
  return static_cast<int>(~static_cast<uint32_t>(ranking));
}

__device__ inline void RuleOutGroups(const Router& router, float* merits, int experts) {
  const auto size = static_cast<int>(experts / router.groups);
  float* of_group = merits + experts;
  for (int g = 0; g < router.groups; ++g) {
    const float* group = merits + g * size;
    const uint64_t best = BestBelow(group, size, ~uint64_t{0});
    const uint64_t second = BestBelow(group, size, best);
    if (Lane() == 0)
      of_group[g] = group[IndexOf(best)] + (second == 0 ? 0 : group[IndexOf(second)]);
  }
  __syncwarp();
  for (int e = Lane(); e < experts; e += kLanes) {
    if (!KeepsGroup(router, of_group, e / size)) merits[e] = kRuledOut;
  }
  __syncwarp();
}

// The warp selects one row's experts. `merits` has a float for each expert and each group.
__device__ inline void SelectForRow(const Router& router, const RouterInputs& inputs, int32_t row,
                                    float* merits, Assignment* all_assignments) {
  const auto experts = static_cast<int>(inputs.logits.cols);
  Assignment* assignments = all_assignments + row * router.experts_per_token();
  if (Lane() == 0)
    assignments[router.experts_per_token() - 1] = {experts, row, SharedWeight(inputs, row)};
  if (!router.routes()) return;

  const int64_t source = RoutedAs(inputs, row);
  const float* logits = inputs.logits.Row(source);
  float largest = kRuledOut;
  for (int e = Lane(); e < experts; e += kLanes) {
    merits[e] = ScoreOf(router.score, logits[e]) + (inputs.bias.size > 0 ? inputs.bias[e] : 0);
    largest = Max(largest, logits[e]);
  }
  largest = WarpReduce(largest, Larger());
  float all_odds = 0;
  for (int e = Lane(); e < experts; e += kLanes) all_odds += std::exp(logits[e] - largest);
  all_odds = WarpReduce(all_odds, Plus());
  __syncwarp();
  if (router.kept_groups < router.groups) RuleOutGroups(router, merits, experts);

  uint64_t last = ~uint64_t{0};
  for (int p = 0; p < router.top_k; ++p) {
    if (inputs.table.size == 0) last = BestBelow(merits, experts, last);
    const int expert =
        inputs.table.size == 0 ? IndexOf(last) : ExpertByToken(router, inputs, source, p);
    if (Lane() == 0) assignments[p] = {expert, row};
  }
  if (Lane() == 0) WeighAssignments(router, logits, largest, all_odds, assignments);
  __syncwarp();
}

// The whole block.
__device__ inline void FoldChoices(const Router& router, const Routing& routing, uint64_t* digest) {
  uint64_t folded = 0;
  for (int64_t p = Thread(); p < routing.assignments.size; p += Threads())
    folded += DigestOfChoice(p, routing.scratch[p].expert);
  folded = BlockReduce(folded, Plus());
  if (Thread() == 0 && router.routes()) *digest = Mix(*digest, folded);
}

// Moves a choice to its place among the assignments, and notes that place in the choice's `row`.
__device__ inline void PlaceChoice(const Router& router, const Routing& routing, int p, int place) {
  Assignment& choice = routing.scratch[p];
  routing.assignments[place] = {choice.expert, p / static_cast<int>(router.experts_per_token()),
                                choice.weight};
  choice.row = place;
}

inline constexpr int64_t kFewRoutedRows = 32;

inline int64_t MeritBytes(const Router& router, const RouterInputs& inputs) {
  return (inputs.logits.cols + router.groups) * int64_t{sizeof(float)};
}

// One block, for a few rows: a warp selects for each, and then a thread places each choice. Shared
// memory has MeritBytes for each warp.
__device__ inline void RouteFewRows(const Router& router, const RouterInputs& inputs,
                                    const Routing& routing, uint64_t* digest) {
  for (int32_t row = Warp(); row < inputs.logits.rows; row += Warps()) {
    SelectForRow(router, inputs, row,
                 Shared<float>() + Warp() * (inputs.logits.cols + router.groups),
                 routing.scratch.data);
  }
  __syncthreads();
  const auto count = static_cast<int>(routing.assignments.size);
  // The choices that come before choice `p`, if that were of `expert`.
  const auto place_of = [&](int expert, int p) {
    int place = 0;
    for (int other = 0; other < count; ++other)
      place += routing.scratch[other].expert < expert + (other < p ? 1 : 0);
    return place;
  };
  for (int p = Thread(); p < count; p += Threads())
    PlaceChoice(router, routing, p, place_of(routing.scratch[p].expert, p));
  for (int e = Thread(); e < routing.offsets.size; e += Threads())
    routing.offsets[e] = place_of(e, 0);
  FoldChoices(router, routing, digest);
  for (int e = Thread(); e < routing.totals.size; e += Threads())
    routing.totals[e] += routing.offsets[e + 1] - routing.offsets[e];
}

}  // namespace ringlet::kernels::cuda
