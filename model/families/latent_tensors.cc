#include "model/families/latent_decoder.h"

namespace ringlet::model {
namespace {

void AddLatentIndexer(TableWriter& layer, const PooledIndexer& indexer, int64_t query_rank) {
  const auto named = [](std::string_view leaf) {
    return Names{std::string("self_attn.indexer.").append(leaf)};
  };
  const int64_t hidden = layer.model().hidden;
  const int64_t width = indexer.head_dim;
  layer.AddMatrix(Role::kIndexQuery, named("wq_b.weight"), indexer.heads * width, query_rank);
  layer.AddMatrix(Role::kIndexValue, named("wk.weight"), width, hidden);
  layer.AddVector(Role::kIndexNorm, named("k_norm.weight"), {width});
  layer.AddVector(Role::kIndexNormBias, named("k_norm.bias"), {width});
  layer.AddMatrix(Role::kIndexWeights, named("weights_proj.weight"), indexer.heads, hidden, {},
                  Precision::kPlain);
  if (!indexer.has_gates()) return;
  layer.AddMatrix(Role::kIndexGate, named("index_kpool_compress_gate"), width, hidden, {},
                  Precision::kPlain);
  layer.AddVector(Role::kIndexBias, named("index_kpool_compress_ape"), {indexer.pool, width});
}

void AddLatentAttention(TableWriter& layer) {
  constexpr Split::Axis kHeads = Split::Axis::kQueryHeads;
  const AttentionBlock& block = layer.layer().attention;
  const auto& kind = std::get<LatentAttention>(block.kind);
  const auto [query_rank, latent, value_dim] =
      std::tie(kind.query_rank, kind.latent, kind.value_dim);
  const int64_t rope_dim = kind.rotary.channels();
  const int64_t hidden = layer.model().hidden;
  if (query_rank > 0) {
    layer.AddMatrix(Role::kQueryDown, {"self_attn.q_a_proj.weight"}, query_rank, hidden);
    layer.AddVector(Role::kQueryNorm, {"self_attn.q_a_layernorm.weight"}, {query_rank});
  }
  layer.AddMatrix(Role::kQuery,
                  {query_rank > 0 ? "self_attn.q_b_proj.weight" : "self_attn.q_proj.weight"},
                  block.heads * block.head_dim, query_rank > 0 ? query_rank : hidden,
                  {kHeads, false, block.head_dim});
  layer.AddMatrix(Role::kKey, {"self_attn.kv_a_proj_with_mqa.weight"}, latent + rope_dim, hidden);
  layer.AddVector(Role::kKeyNorm, {"self_attn.kv_a_layernorm.weight"}, {latent});

  const int64_t key_dim = block.head_dim - rope_dim;
  const std::vector<int64_t> both = {block.heads * (key_dim + value_dim), latent};
  for (int64_t h = 0; h < block.heads; ++h) {
    TensorSpec& key = layer.AddMatrix(Role::kKeyUp, {}, latent, key_dim, {kHeads, false, latent, h},
                                      Precision::kSharedRows);
    key.index = h;
    key.transposed = true;
    layer.AddSpelling("self_attn.kv_b_proj.weight", both, h * (key_dim + value_dim));
    layer
        .AddMatrix(Role::kValueUp, {}, value_dim, latent, {kHeads, false, value_dim, h},
                   Precision::kSharedRows)
        .index = h;
    layer.AddSpelling("self_attn.kv_b_proj.weight", both, h * (key_dim + value_dim) + key_dim);
  }
  layer.AddMatrix(Role::kOutput, {"self_attn.o_proj.weight"}, hidden, block.heads * value_dim,
                  {kHeads, true, value_dim});
  if (kind.gated) {
    layer.AddMatrix(Role::kOutputGate, {"self_attn.g_proj.weight"}, block.heads * value_dim, hidden,
                    {kHeads, false, value_dim});
  }
  if (kind.indexer && !kind.indexer->shared) AddLatentIndexer(layer, *kind.indexer, query_rank);
}

void AddKda(TableWriter& layer) {
  const AttentionBlock& block = layer.layer().attention;
  const auto& kind = std::get<DeltaAttention>(block.kind);
  const int64_t hidden = layer.model().hidden;
  const int64_t channels = block.heads * block.head_dim;
  const Split by_head{Split::Axis::kQueryHeads, false, block.head_dim};
  const auto named = [](std::string_view leaf) {
    return Names{std::string("self_attn.").append(leaf)};
  };
  const auto of_forget_gate = [](std::string_view leaf) {
    return Names{std::string("self_attn.").append(leaf),
                 std::string("self_attn.forget_gate.").append(leaf)};
  };

  constexpr std::array kProjections = {Role::kQuery, Role::kKey, Role::kValue};
  constexpr std::array kFilters = {Role::kQueryFilter, Role::kKeyFilter, Role::kValueFilter};
  for (int i = 0; i < 3; ++i) {
    const std::string letter(1, "qkv"[i]);
    layer.AddMatrix(kProjections[i], named(letter + "_proj.weight"), channels, hidden, by_head);
    layer.AddVector(kFilters[i], named(letter + "_conv1d.weight"), {channels, 1, kind.taps},
                    {by_head.axis, false, block.head_dim * kind.taps});
    layer.AddSpelling("self_attn.conv1d.weight", {3 * channels, 1, kind.taps}, i * channels);
  }
  layer.AddMatrix(Role::kForgetDown, of_forget_gate("f_a_proj.weight"), kind.forget_rank, hidden);
  layer.AddMatrix(Role::kForget, of_forget_gate("f_b_proj.weight"), channels, kind.forget_rank,
                  by_head);
  layer.AddVector(Role::kForgetBias, of_forget_gate("dt_bias"), {channels}, by_head,
                  Precision::kF32);
  layer.AddVector(Role::kLogRates, of_forget_gate("A_log"), {block.heads}, {by_head.axis},
                  Precision::kF32);
  layer.AddMatrix(Role::kBeta, named("b_proj.weight"), block.heads, hidden, {by_head.axis},
                  Precision::kPlain);
  if (kind.gate_rank > 0) {
    layer.AddMatrix(Role::kOutputGateDown, named("g_a_proj.weight"), kind.gate_rank, hidden);
    layer.AddMatrix(Role::kOutputGate, named("g_b_proj.weight"), channels, kind.gate_rank, by_head);
  } else {
    layer.AddMatrix(Role::kOutputGate, named("g_proj.weight"), channels, hidden, by_head);
  }
  layer.AddVector(Role::kOutputNorm, named("o_norm.weight"), {block.head_dim});
  layer.AddMatrix(Role::kOutput, named("o_proj.weight"), hidden, channels,
                  {by_head.axis, true, block.head_dim});
}

}  // namespace

void AddLatentOrKda(TableWriter& layer) {
  std::holds_alternative<LatentAttention>(layer.layer().attention.kind) ? AddLatentAttention(layer)
                                                                        : AddKda(layer);
}

ExpertNames DeepseekExpertNames() {
  return {.routers = {"mlp.gate.weight"},
          .biases = {"mlp.gate.e_score_correction_bias"},
          .separate = {{"mlp.experts."}},
          .stacked = {{"mlp.experts.gate_up_proj", "mlp.experts.down_proj"}},
          .shared = {{"mlp.shared_experts."}}};
}

}  // namespace ringlet::model
