#include "model/layers/experts.h"

#include <algorithm>

#include "kernels/ops/moe.h"
#include "model/description.h"

namespace ringlet::model {

Buffers ExpertsBlock::buffers(const RankSetup& rank, int64_t layer) const {
  using enum Buffer::Scope;
  using Assignment = kernels::Routing::Assignment;
  int64_t widest = 0;
  for (const Extent<Channels>& held : rank.shard.layers[layer].experts)
    widest = std::max(widest, held.size());
  const int64_t routed = router.routes() ? experts : 0;
  return {
      Buffer::Of<kernels::Expert>("experts", kFixed, experts_in_all()),
      Buffer::Of<int64_t>("token_counts", kFixed, routed),
      Buffer::Of<int32_t>("offsets", kFixed, experts_in_all() + 1, Buffer::Memory::kScratch),
      Buffer::Shared("router_logits", routed),
      Buffer::Scratch<Assignment>("assignments", router.experts_per_token()),
      Buffer::Shared<Assignment>("choices", router.experts_per_token()),
      Buffer::Typed("hidden", rank.engine,
                    router.experts_per_token() * RoundUp(widest, kernels::kTypedColumns)),
  };
}

}  // namespace ringlet::model
