#include <cmath>

#include "core/error.h"
#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/rotary.h"
#include "model/families/tensor_table.h"

namespace ringlet::model {
namespace {

AttentionBlock ReadLatentAttention(const Config& config) {
  RequireFlag(config, "attention_bias", false);
  RequireFlag(config, "rope_interleave", true);
  const int64_t rope_dim =
      RequirePairs(config, "qk_rope_head_dim", config.Size({"qk_rope_head_dim"}, kMaxHeadDim));
  const int64_t head_dim = config.Size({"qk_nope_head_dim"}, kMaxHeadDim) + rope_dim;
  const double growth = YarnGrowthOfScores(config);
  return {.heads = config.Size({"num_attention_heads"}, kMaxHeads),
          .kv_heads = 1,
          .head_dim = head_dim,
          .scale = static_cast<float>(growth * growth / std::sqrt(head_dim)),
          .kind = LatentAttention{
              .query_rank = config.Size({"q_lora_rank"}, kMaxHidden, 0),
              .latent = config.Size({"kv_lora_rank"}, quant::kMaxRowWidth - rope_dim),
              .value_dim = config.Size({"v_head_dim"}, kMaxHeadDim),
              .rotary = ReadRotary(config, rope_dim)}};
}

ExpertsBlock ReadGroupedExperts(const Config& config) {
  RequireText(config, "scoring_func", "sigmoid");
  ExpertsBlock block = ReadDeepseekExperts(config, kernels::Router::Score::kSigmoid);
  kernels::Router& router = block.router;
  router.groups = config.Size({"n_group"}, block.experts);
  router.kept_groups = config.Size({"topk_group"}, router.groups);
  if (block.experts % router.groups != 0 ||
      block.experts / router.groups * router.kept_groups < router.top_k) {
    config.Refuse("n_group",
                  "must divide n_routed_experts, and topk_group groups must have "
                  "num_experts_per_tok experts. Correct one.");
  }
  return block;
}

void AddLatentAttention(TableWriter& layer) {
  constexpr Split::Axis kHeads = Split::Axis::kQueryHeads;
  const AttentionBlock& block = layer.layer().attention;
  const auto& [query_rank, latent, value_dim, rotary] = std::get<LatentAttention>(block.kind);
  const int64_t hidden = layer.model().hidden;
  if (query_rank > 0) {
    layer.AddMatrix(Role::kQueryDown, {"self_attn.q_a_proj.weight"}, query_rank, hidden);
    layer.AddVector(Role::kQueryNorm, {"self_attn.q_a_layernorm.weight"}, {query_rank});
  }
  layer.AddMatrix(Role::kQuery,
                  {query_rank > 0 ? "self_attn.q_b_proj.weight" : "self_attn.q_proj.weight"},
                  block.heads * block.head_dim, query_rank > 0 ? query_rank : hidden,
                  {kHeads, false, block.head_dim});
  layer.AddMatrix(Role::kKey, {"self_attn.kv_a_proj_with_mqa.weight"}, latent + rotary.channels(),
                  hidden);
  layer.AddVector(Role::kKeyNorm, {"self_attn.kv_a_layernorm.weight"}, {latent});

  const int64_t key_dim = block.head_dim - rotary.channels();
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
}

}  // namespace

ModelDescription DescribeDeepseekV3(const Config& config) {
  ModelDescription model =
      ReadBackbone(config, {ReadLatentAttention(config), ReadGroupedExperts(config)});
  model.fp8_activations = true;
  const double dense = config.Number("first_k_dense_replace");
  const int64_t sparse_step = config.Size({"moe_layer_freq"}, INT32_MAX, 1);
  for (int64_t i = 0; i < std::ssize(model.layers); ++i) {
    if (static_cast<double>(i) < dense || i % sparse_step != 0) {
      model.layers[i].experts = ReadDenseMlp(config);
    }
  }
  return WithTensors(std::move(model),
                     {.routers = {"mlp.gate.weight"},
                      .biases = {"mlp.gate.e_score_correction_bias"},
                      .separate = {{"mlp.experts."}},
                      .stacked = {{"mlp.experts.gate_up_proj", "mlp.experts.down_proj"}},
                      .shared = {{"mlp.shared_experts."}}},
                     AddLatentAttention);
}

}  // namespace ringlet::model
