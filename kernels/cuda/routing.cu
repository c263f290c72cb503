// The MoE router: selects each row's top-k experts and groups the rows by expert, all on the
// device.
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/ops/rules/routing.h"
#include "kernels/ops/rules/sampling.h"

namespace ringlet::kernels::cuda {
namespace {

using Assignment = Routing::Assignment;

// A sort key for the scores, the lower index first among equals. Even for NaN it has neither all
// bits clear nor all set.
__device__ uint64_t RankingOf(const float* merits, int index) {
  return uint64_t{Min(OrderKey(merits[index]), 0xFFFFFFFE)} << 32 | ~static_cast<uint32_t>(index);
}

// The warp finds the best ranking below `ceiling`.
__device__ uint64_t BestBelow(const float* merits, int count, uint64_t ceiling) {
  uint64_t best = 0;
  for (int i = Lane(); i < count; i += kLanes) {
    if (RankingOf(merits, i) < ceiling) best = Max(best, RankingOf(merits, i));
  }
  return WarpReduce(best, Larger());
}

__device__ int IndexOf(uint64_t ranking) {
  return static_cast<int>(~static_cast<uint32_t>(ranking));
}

__device__ void RuleOutGroups(const Router& router, float* merits, int experts) {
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

// A warp for each row. Shared memory has a float for each expert and each group.
__global__ void TopKKernel(Router router, RouterInputs inputs, Assignment* all_assignments) {
  const auto row = static_cast<int32_t>(blockIdx.x);
  const auto experts = static_cast<int>(inputs.logits.cols);
  Assignment* assignments = all_assignments + row * router.experts_per_token();
  if (Lane() == 0) assignments[router.experts_per_token() - 1] = {experts, row, 1};
  if (!router.routes()) return;

  const float* logits = inputs.logits.Row(row);
  float* merits = Shared<float>();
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
    const int expert = inputs.table.size == 0
                           ? IndexOf(last)
                           : inputs.table[inputs.rows[row].token * router.top_k + p];
    if (Lane() == 0) assignments[p] = {expert, row};
  }
  if (Lane() == 0) WeighAssignments(router, logits, largest, all_odds, assignments);
}

// A warp for each expert gathers its assignments in order, and leaves in the `row` of each
// ungrouped assignment the place that it went to. One more warp ends the offsets and makes the
// digest.
__global__ void GroupKernel(Router router, Routing routing, uint64_t* digest) {
  const auto expert = static_cast<int>(blockIdx.x);
  const auto count = static_cast<int>(routing.assignments.size);
  int place = 0;
  for (int p = Lane(); p < count; p += kLanes) place += routing.scratch[p].expert < expert;
  place = WarpReduce(place, Plus());
  const int offset = place;
  if (Lane() == 0) routing.offsets[expert] = offset;

  if (expert + 1 == routing.offsets.size) {
    if (Lane() != 0 || !router.routes()) return;
    uint64_t folded = *digest;
    for (int64_t first = 0; first < count; first += router.experts_per_token()) {
      for (int64_t p = first; p < first + router.top_k; ++p)
        folded = Mix(folded, routing.scratch[p].expert);
    }
    *digest = folded;
    return;
  }
  for (int first = 0; first < count; first += kLanes) {
    const int p = first + Lane();
    const bool ours = p < count && routing.scratch[p].expert == expert;
    const unsigned lanes = __ballot_sync(kAllLanes, ours);
    if (ours) {
      const int to = place + __popc(lanes & ((1U << Lane()) - 1));
      routing.assignments[to] = routing.scratch[p];
      routing.scratch[p].row = to;
    }
    place += __popc(lanes);
  }
  if (Lane() == 0 && expert < routing.totals.size) routing.totals[expert] += place - offset;
}

void Route(CudaBackend& gpu, const Router& router, const RouterInputs& inputs,
           const Routing& routing, DeviceSpan<uint64_t> digest) {
  const int64_t merit_bytes = (inputs.logits.cols + router.groups) * int64_t{sizeof(float)};
  Launch(gpu.stream(), TopKKernel,
         {.x = inputs.logits.rows, .threads = kLanes, .shared_bytes = merit_bytes}, router, inputs,
         routing.scratch.data);
  Launch(gpu.stream(), GroupKernel, {.x = routing.offsets.size, .threads = kLanes}, router, routing,
         digest.data);
}

}  // namespace

void BindRouting(CudaBackend& gpu) { gpu.Route.Bind(Route, gpu); }

}  // namespace ringlet::kernels::cuda
