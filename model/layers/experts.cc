#include "model/layers/experts.h"

#include <algorithm>

#include "kernels/ops/moe.h"
#include "model/description.h"

namespace ringlet::model {
namespace {

void AddExpertGroup(const ExpertBuffers& names, std::span<const Extent<Channels>> held,
                    int64_t per_token, const EngineConfig& engine, Buffers& buffers) {
  using enum Buffer::Scope;
  using Assignment = kernels::Routing::Assignment;
  int64_t widest = 0;
  for (const Extent<Channels>& channels : held) widest = std::max(widest, channels.size());
  buffers.insert(
      buffers.end(),
      {Buffer::Of<kernels::Expert>(names.experts, kFixed, std::ssize(held)),
       Buffer::Of<int32_t>(names.offsets, kFixed, std::ssize(held) + 1, Buffer::Memory::kScratch),
       Buffer::Scratch<Assignment>(names.assignments, per_token),
       Buffer::Shared<Assignment>(names.choices, per_token),
       Buffer::Typed(names.hidden, engine, per_token * RoundUp(widest, kernels::kTypedColumns))});
}

}  // namespace

Buffers ExpertsBlock::buffers(const RankSetup& rank, int64_t layer) const {
  const std::span<const Extent<Channels>> held = rank.shard.layers[layer].experts;
  const int64_t routed = router.routes() ? experts : 0;
  Buffers buffers = {Buffer::Of<int64_t>("token_counts", Buffer::Scope::kFixed, routed),
                     Buffer::Shared("router_logits", routed),
                     Buffer::Shared("shared_logits", gated_shared ? 1 : 0)};
  AddExpertGroup(kJointExperts, latent > 0 ? held.first(held.size() - 1) : held,
                 joint_router().experts_per_token(), rank.engine, buffers);
  if (latent == 0) return buffers;
  AddExpertGroup(kSharedExpert, held.last(1), 1, rank.engine, buffers);
  buffers.insert(buffers.end(),
                 {Buffer::Shared("latent_input", latent), Buffer::Shared("latent_sum", latent),
                  Buffer::Scratch("latent_partial", latent),
                  Buffer::Scratch<int64_t>("latent_exact_sums", rank.engine.exact ? latent + 1 : 0),
                  Buffer::Shared("whole_update", rank.model.hidden)});
  return buffers;
}

}  // namespace ringlet::model
