#include "model/layers/delta_attention.h"

#include "model/description.h"

namespace ringlet::model {

AttentionTraits DeltaAttention::traits() const {
  return {.output_groups = false,
          .trained_kv_format = false,
          .all_reduces = 1,
          .max_rollback = kMaxRollback,
          .window = std::nullopt,
          .narrows = false,
          .recurrent = true};
}

Buffers DeltaAttention::buffers(const RankSetup& rank, int64_t layer) const {
  using enum Buffer::Scope;
  const kernels::DeltaShape shape{rank.model.layers[layer].attention.head_dim, value_dim};
  const int64_t heads = rank.shard.layers[layer].heads.size();
  const int64_t keys = rank.shard.layers[layer].kv_heads.size() * shape.key_dim;
  const int64_t values = heads * value_dim;
  const int64_t inputs = KeptInputs(rank.engine);
  return {
      Buffer::Of<float>("states", kSlot, heads * shape.tiles() * shape.tile_floats()),
      Buffer::Of<int32_t>("state_lengths", kSlot, heads * shape.tiles()),
      Buffer::Of<float>("kept_tokens", kSlot, KeptTokens(rank.engine) * heads * shape.floats()),
      Buffer::Of<float>("kept_queries", kSlot, inputs * keys),
      Buffer::Of<float>("kept_keys", kSlot, inputs * keys),
      Buffer::Of<float>("kept_values", kSlot, inputs * values),
      Buffer::Scratch("queries", keys),
      Buffer::Scratch("keys", keys),
      Buffer::Scratch("values", values),
      Buffer::Scratch("low_rank_forget", forget_rank),
      Buffer::Scratch("forget", heads * (forget_rank > 0 ? shape.key_dim : 1)),
      Buffer::Scratch("beta", heads),
      Buffer::Scratch("low_rank_gate", gate_rank),
      Buffer::Scratch("gate", values),
      Buffer::Scratch("tokens", heads * shape.floats()),
      Buffer::Scratch("attended", values),
      Buffer::Typed("gated", rank.engine, values),
  };
}

}  // namespace ringlet::model
