#include "model/families/latent_decoder.h"

#include <cmath>

#include "core/error.h"
#include "model/families/decoder.h"
#include "model/families/rotary.h"

namespace ringlet::model {
namespace {

// Whether a layer uses the selection of one before it.
std::vector<bool> ReadSharedIndexers(const Config& config, int64_t layers) {
  std::vector<bool> shared;
  if (config.Has("indexer_types")) {
    for (const std::string& type : ReadLayerTypes(config, "indexer_types", {"full", "shared"}))
      shared.push_back(type == "shared");
    return shared;
  }
  if (config.Has("index_topk_pattern")) {
    config.Refuse("index_topk_pattern", "is not read. Give the same as indexer_types.");
  }
  const auto period = static_cast<double>(config.Size({"index_topk_freq"}, INT32_MAX, 1));
  const double offset = config.Number("index_skip_topk_offset", 2);
  shared.reserve(layers);
  for (int64_t i = 0; i < layers; ++i)
    shared.push_back(std::fmod(std::max(static_cast<double>(i) - offset + 1, 0.0), period) != 0);
  return shared;
}

}  // namespace

AttentionBlock ReadLatentAttention(const Config& config, bool rotates) {
  RequireFlag(config, "attention_bias", false);
  RequireFlag(config, "rope_interleave", true);
  const int64_t rope_dim = !rotates && config.Number("qk_rope_head_dim") == 0
                               ? 0
                               : RequirePairs(config, "qk_rope_head_dim",
                                              config.Size({"qk_rope_head_dim"}, kMaxHeadDim));
  const int64_t head_dim = config.Size({"qk_nope_head_dim"}, kMaxHeadDim) + rope_dim;
  const double growth = rotates ? YarnGrowthOfScores(config) : 1;
  return {.heads = config.Size({"num_attention_heads"}, kMaxHeads),
          .kv_heads = 1,
          .head_dim = head_dim,
          .scale = static_cast<float>(growth * growth / std::sqrt(head_dim)),
          .kind = LatentAttention{
              .query_rank = config.Size({"q_lora_rank"}, kMaxHidden, 0),
              .latent = config.Size({"kv_lora_rank"}, quant::kMaxRowWidth - rope_dim),
              .value_dim = config.Size({"v_head_dim"}, kMaxHeadDim),
              .rotary =
                  rotates ? ReadRotary(config, rope_dim) : Rotary{std::vector<float>(rope_dim / 2)},
              .norm_epsilon = static_cast<float>(config.Positive("rms_norm_eps", 1e-6))}};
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

void ReadDenseLayers(const Config& config, ModelDescription& model) {
  const bool listed = config.Has("mlp_layer_types");
  const std::vector<std::string> types =
      listed ? ReadLayerTypes(config, "mlp_layer_types", {"dense", "sparse"})
             : std::vector<std::string>{};
  const int64_t sparse_step = config.Size({"moe_layer_freq"}, INT32_MAX, 1);
  for (int64_t i = 0; i < std::ssize(model.layers); ++i) {
    const bool dense = listed ? types[i] == "dense"
                              : static_cast<double>(i) < config.Number("first_k_dense_replace") ||
                                    i % sparse_step != 0;
    if (!dense) continue;
    ExpertsBlock& block = model.layers[i].experts;
    const kernels::Glu glu = block.glu;
    block = ReadDenseMlp(config);
    block.glu = glu;
  }
}

void ReadIndexers(const Config& config, int64_t pool, kernels::RowRecipe::Pairs pairs,
                  ModelDescription& model) {
  config.Size({"q_lora_rank"}, kMaxHidden);  // The index queries come from that rank.
  PooledIndexer indexer{.heads = config.Size({"index_n_heads"}, kMaxHeads),
                        .head_dim = config.Size({"index_head_dim"}, kMaxHeadDim),
                        .pool = pool,
                        .top_k = ReadTopPools(config, "index_topk", pool),
                        .pairs = pairs};
  const std::vector<bool> shared = ReadSharedIndexers(config, std::ssize(model.layers));
  bool selected = false;  // By the layer before.
  for (size_t i = 0; i < model.layers.size(); ++i) {
    auto* attention = std::get_if<LatentAttention>(&model.layers[i].attention.kind);
    if (attention != nullptr) {
      if (shared[i] && !selected) {
        config.Refuse("indexer_types", fmt::format("has layer {} share a selection that the layer "
                                                   "before it does not have. Correct it.",
                                                   i));
      }
      indexer.rotary = RequireWithinIndexHead(config, "index_head_dim", attention->rotary);
      indexer.shared = shared[i];
      attention->indexer = indexer;
    }
    selected = attention != nullptr;
  }
}

AttentionBlock ReadKda(const Config& config) {
  // transformers saves each of these outside the section, under another name.
  const Config section = config.Section({"linear_attn_config"});
  const auto size = [&](std::string_view key, std::string_view resaved, int64_t most) {
    return section.Has(key) || !config.Has(resaved) ? section.Size({key}, most)
                                                    : config.Size({resaved}, most);
  };
  const int64_t heads = size("num_heads", "linear_num_heads", kMaxHeads);
  const int64_t head_dim = size("head_dim", "linear_head_dim", kernels::DeltaShape::kMostKeyDim);
  const double bound = section.Number("gate_lower_bound", config.Number("linear_lower_bound", 0));
  if (!(bound <= 0 && bound >= -1000)) {
    section.Refuse("gate_lower_bound", "should be from -1000 to 0. Correct it.");
  }
  return {.heads = heads,
          .kv_heads = heads,
          .head_dim = head_dim,
          .kind = DeltaAttention{
              .value_dim = head_dim,
              .taps = size("short_conv_kernel_size", "linear_conv_kernel_dim",
                           kernels::ShortConv::kMostTaps),
              .forget_rank = head_dim,
              .lower_bound = static_cast<float>(bound),
              .gate_rank = section.Flag("use_full_rank_gate", false) ? 0 : head_dim}};
}

}  // namespace ringlet::model
