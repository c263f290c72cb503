#include "model/families/decoder.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "model/families/rotary.h"

namespace ringlet::model {
namespace {

constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxExpertsInAll = 1 << 18;
constexpr int64_t kMaxVocabulary = 1 << 22;

// For what would load and run, and give a different model.
[[noreturn]] void RefuseFeature(const Config& config, std::string_view key,
                                std::string_view value) {
  config.Refuse(key, fmt::format("asks for '{:.60}', which this version does not have. Use another "
                                 "checkpoint.",
                                 value));
}

}  // namespace

void RequireText(const Config& config, std::string_view key, std::string_view value) {
  const std::string given = config.Text({key}, std::string(value));
  if (given != value) RefuseFeature(config, key, given);
}

void RequireFlag(const Config& config, std::string_view key, bool value) {
  if (config.Flag(key, value) != value) RefuseFeature(config, key, value ? "false" : "true");
}

int64_t RequirePairs(const Config& config, std::string_view key, int64_t channels) {
  if (channels >= 2 && channels % 2 == 0) return channels;
  config.Refuse(key,
                fmt::format("comes to {}, but channels rotate in pairs. Correct it.", channels));
}

std::vector<std::string> ReadLayerTypes(const Config& config, std::string_view key,
                                        Config::Keys known) {
  std::vector<std::string> types = config.Texts(key);
  for (const std::string& type : types) {
    if (std::ranges::count(known, type) == 0) RefuseFeature(config, key, type);
  }
  const int64_t layers = config.Size({"num_hidden_layers"}, kMaxLayers);
  if (std::ssize(types) >= layers) return types;
  config.Refuse(key,
                fmt::format("has {} items, for {} layers. Correct it or download the file again.",
                            types.size(), layers));
}

void ReadLinearLayers(const Config& config, const AttentionBlock& linear, ModelDescription& model) {
  const bool listed = config.Has("layer_types");
  // Whether the others have an indexer is the family's to say, whoever named them.
  const std::vector<std::string> types =
      listed ? ReadLayerTypes(config, "layer_types",
                              {"linear_attention", "full_attention", "indexed_attention",
                               "deepseek_sparse_attention", "qwen_sparse_attention"})
             : std::vector<std::string>{};
  const int64_t interval = config.Size({"full_attention_interval"}, kMaxLayers, 4);
  for (int64_t i = 0; i < std::ssize(model.layers); ++i) {
    if (listed ? types[i] == "linear_attention" : (i + 1) % interval != 0)
      model.layers[i].attention = linear;
  }
}

int64_t ReadTopPools(const Config& config, std::string_view key, int64_t pool) {
  const int64_t tokens = config.Size({key}, kMaxRowsRead);
  if (tokens % pool == 0) return tokens / pool;
  config.Refuse(key,
                fmt::format("is {}, which is not whole pools of {}. Correct it.", tokens, pool));
}

Rotary RequireWithinIndexHead(const Config& config, std::string_view key, Rotary rotary) {
  if (config.Size({key}, kMaxHeadDim) >= rotary.channels()) return rotary;
  config.Refuse(key, "is less than the channels that rotate. Correct it.");
}

HyperConnections ReadHyperConnections(const Config& config) {
  return {.hc_mult = config.Size({"hc_mult"}, kMaxHcMult),
          .iterations = config.Size({"hc_sinkhorn_iters"}, 1000),
          .epsilon = static_cast<float>(config.Positive("hc_eps"))};
}

AttentionBlock ReadAttention(const Config& config, GroupedQueryAttention::Norm norm) {
  AttentionBlock attention;
  attention.heads = config.Size({"num_attention_heads"}, kMaxHeads);
  // These two fallbacks are what leaving the key out means, and the tensors' shapes confirm them.
  attention.kv_heads = config.Size({"num_key_value_heads"}, attention.heads, attention.heads);
  attention.head_dim = config.Size({"head_dim"}, kMaxHeadDim,
                                   config.Size({"hidden_size"}, kMaxHidden) / attention.heads);
  if (attention.heads % attention.kv_heads != 0) {
    config.Refuse("num_key_value_heads",
                  fmt::format("is {}, which does not divide num_attention_heads, {}. Correct one.",
                              attention.kv_heads, attention.heads));
  }
  RequirePairs(config, "head_dim", attention.head_dim);
  attention.scale = 1 / std::sqrt(static_cast<float>(attention.head_dim));
  const bool bias = config.Flag("attention_bias", false);
  attention.kind = GroupedQueryAttention{.qkv_bias = bias, .output_bias = bias, .norm = norm};
  return attention;
}

ExpertsBlock ReadDenseMlp(const Config& config) {
  return {.channels = config.Size({"intermediate_size"}, kMaxChannels)};
}

ExpertsBlock ReadExperts(const Config& config, std::string_view width_key,
                         kernels::Router::Score score) {
  const int64_t experts =
      config.Size({"num_experts", "num_local_experts", "n_routed_experts"}, kernels::kMaxExperts);
  return {
      .channels = config.Size({width_key}, kMaxChannels),
      .experts = experts,
      .router = {.score = score,
                 .top_k = config.Size({"num_experts_per_tok", "num_experts_per_token"}, experts)}};
}

ExpertsBlock ReadDeepseekExperts(const Config& config, kernels::Router::Score score) {
  RequireText(config, "topk_method", "noaux_tc");
  config.Size({"n_routed_experts"},
              kernels::kMaxExperts);  // So that its absence is told by this name.
  ExpertsBlock block = ReadExperts(config, "moe_intermediate_size", score);
  block.router.normalise = config.Flag("norm_topk_prob", true);
  block.router.scale = static_cast<float>(config.Positive("routed_scaling_factor"));
  block.router_bias = true;
  block.router.shared_expert = config.Number("n_shared_experts") != 0;
  if (block.router.shared_expert) {
    block.shared_channels = block.channels * config.Size({"n_shared_experts"}, 64);
  }
  return block;
}

ModelDescription ReadBackbone(const Config& config, const Layer& layer) {
  if (config.Text({"hidden_act"}, "") != "swish") RequireText(config, "hidden_act", "silu");
  RequireFlag(config, "mlp_bias", false);
  ModelDescription model;
  model.hidden = config.Size({"hidden_size"}, kMaxHidden);
  model.vocabulary = config.Size({"vocab_size"}, kMaxVocabulary);
  model.norm_epsilon = static_cast<float>(config.Positive("rms_norm_eps", 1e-6));
  model.tied_head = config.Flag("tie_word_embeddings", false);
  const int64_t positions = config.Size({"max_position_embeddings"}, kMaxPositions);
  model.max_positions = static_cast<int64_t>(
      std::clamp<double>(StretchedContext(config, positions), positions, kMaxPositions));
  const int64_t max_layers = std::min(kMaxLayers, kMaxExpertsInAll / layer.experts.experts);
  model.layers.assign(config.Size({"num_hidden_layers"}, max_layers), layer);
  return model;
}

ModelDescription ReadDecoder(const Config& config, const Layer& layer, int64_t rope_dim) {
  RequireFlag(config, "use_sliding_window", false);
  for (const std::string& type : config.Texts("layer_types")) {
    if (type != "full_attention") RefuseFeature(config, "layer_types", type);
  }
  ModelDescription model = ReadBackbone(config, layer);
  model.rotary = ReadRotary(config, rope_dim > 0 ? rope_dim : layer.attention.head_dim);
  return model;
}

}  // namespace ringlet::model
