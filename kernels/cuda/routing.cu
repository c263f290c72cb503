// The MoE router: selects each row's top-k experts and groups the rows by expert, all on the
// device.
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/routing.cuh"

namespace ringlet::kernels::cuda {
namespace {

__global__ void TopKKernel(Router router, RouterInputs inputs, Assignment* choices) {
  FollowPreviousKernel();
  SelectForRow(router, inputs, static_cast<int32_t>(blockIdx.x), Shared<float>(), choices);
}

__global__ void RouteFewKernel(Router router, RouterInputs inputs, Routing routing,
                               uint64_t* digest) {
  FollowPreviousKernel();
  RouteFewRows(router, inputs, routing, digest);
}

// A warp for each expert places its choices in order. One more ends the offsets and folds the
// digest.
__global__ void GroupKernel(Router router, Routing routing, uint64_t* digest) {
  FollowPreviousKernel();
  const auto expert = static_cast<int>(blockIdx.x);
  const auto count = static_cast<int>(routing.assignments.size);
  int place = 0;
  for (int p = Lane(); p < count; p += kLanes) place += routing.scratch[p].expert < expert;
  place = WarpReduce(place, Plus());
  const int offset = place;
  if (Lane() == 0) routing.offsets[expert] = offset;

  if (expert + 1 == routing.offsets.size) return FoldChoices(router, routing, digest);
  for (int first = 0; first < count; first += kLanes) {
    const int p = first + Lane();
    const bool ours = p < count && routing.scratch[p].expert == expert;
    const unsigned lanes = __ballot_sync(kAllLanes, ours);
    if (ours) PlaceChoice(router, routing, p, place + __popc(lanes & ((1U << Lane()) - 1)));
    place += __popc(lanes);
  }
  if (Lane() == 0 && expert < routing.totals.size) routing.totals[expert] += place - offset;
}

void SelectExperts(CudaBackend& gpu, const Router& router, const RouterInputs& inputs,
                   DeviceSpan<Assignment> choices) {
  Launch(gpu.stream(), TopKKernel,
         {.x = inputs.logits.rows, .threads = kLanes, .shared_bytes = MeritBytes(router, inputs)},
         router, inputs, choices.data);
}

void GroupByExpert(CudaBackend& gpu, const Router& router, const Routing& routing,
                   DeviceSpan<uint64_t> digest) {
  Launch(gpu.stream(), GroupKernel, {.x = routing.offsets.size, .threads = kLanes}, router, routing,
         digest.data);
}

void Route(CudaBackend& gpu, const Router& router, const RouterInputs& inputs,
           const Routing& routing, DeviceSpan<uint64_t> digest) {
  const auto warps = static_cast<int>(std::clamp<int64_t>(inputs.logits.rows, 4, 16));
  const int64_t bytes = warps * MeritBytes(router, inputs);
  if (inputs.logits.rows > kFewRoutedRows || kReductionBytes + bytes > kMaxSharedBytes) {
    SelectExperts(gpu, router, inputs, routing.scratch);
    return GroupByExpert(gpu, router, routing, digest);
  }
  Launch(gpu.stream(), RouteFewKernel, {.threads = warps * kLanes, .shared_bytes = bytes}, router,
         inputs, routing, digest.data);
}

}  // namespace

void BindRouting(CudaBackend& gpu) {
  gpu.SelectExperts.Bind(SelectExperts, gpu);
  gpu.GroupByExpert.Bind(GroupByExpert, gpu);
  gpu.Route.Bind(Route, gpu);
}

}  // namespace ringlet::kernels::cuda
