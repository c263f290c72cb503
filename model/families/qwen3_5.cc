// Qwen3.5 and Qwen3.8, dense or with experts.
#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/qwen_decoder.h"
#include "model/families/rotary.h"

namespace ringlet::model {
namespace {

AttentionBlock ReadGatedDeltaNet(const Config& config) {
  const std::string gate = config.Text({"output_gate_type"}, "silu");
  if (gate != "sigmoid" && gate != "swish") RequireText(config, "output_gate_type", "silu");
  const int64_t heads = config.Size({"linear_num_value_heads"}, kMaxHeads);
  const int64_t key_heads = config.Size({"linear_num_key_heads"}, heads);
  if (heads % key_heads != 0)
    config.Refuse("linear_num_key_heads", "does not divide linear_num_value_heads. Correct one.");
  return {.heads = heads,
          .kv_heads = key_heads,
          .head_dim = config.Size({"linear_key_head_dim"}, kernels::DeltaShape::kMostKeyDim),
          .kind = DeltaAttention{
              .value_dim = config.Size({"linear_value_head_dim"}, kMaxHeadDim),
              .taps = config.Size({"linear_conv_kernel_dim"}, kernels::ShortConv::kMostTaps),
              .silu_gate = gate != "sigmoid"}};
}

ExpertsBlock ReadQwenExperts(const Config& config) {
  ExpertsBlock block =
      ReadExperts(config, "moe_intermediate_size", kernels::Router::Score::kSoftmax);
  block.router.normalise = config.Flag("norm_topk_prob", true);
  block.router.shared_expert = block.gated_shared = true;
  block.shared_channels = config.Size({"shared_expert_intermediate_size"}, kMaxChannels);
  return block;
}

// One tensor has the queries, the keys and the values, and one their filters.
void AddGatedDeltaNet(TableWriter& layer) {
  const AttentionBlock& block = layer.layer().attention;
  const auto& kind = std::get<DeltaAttention>(block.kind);
  const int64_t hidden = layer.model().hidden;
  const int64_t keys = block.kv_heads * block.head_dim;
  const int64_t values = block.heads * kind.value_dim;
  const Split by_key{Split::Axis::kKvHeads, false, block.head_dim};
  const Split by_value{Split::Axis::kQueryHeads, false, kind.value_dim};
  const auto add = [&](Role projection, Role filter, int64_t first, int64_t rows, Split split) {
    layer.AddMatrix(projection, {}, rows, hidden, split);
    layer.AddSpelling("linear_attn.in_proj_qkv.weight", {2 * keys + values, hidden}, first);
    split.stride *= kind.taps;
    layer.AddVector(filter, {}, {rows, kind.taps}, split);
    layer.AddSpelling("linear_attn.conv1d.weight", {2 * keys + values, 1, kind.taps}, first);
  };
  add(Role::kQuery, Role::kQueryFilter, 0, keys, by_key);
  add(Role::kKey, Role::kKeyFilter, keys, keys, by_key);
  add(Role::kValue, Role::kValueFilter, 2 * keys, values, by_value);

  const Split by_head{Split::Axis::kQueryHeads};
  layer.AddMatrix(Role::kForget, {"linear_attn.in_proj_a.weight"}, block.heads, hidden, by_head,
                  Precision::kPlain);
  layer.AddMatrix(Role::kBeta, {"linear_attn.in_proj_b.weight"}, block.heads, hidden, by_head,
                  Precision::kPlain);
  layer.AddVector(Role::kForgetBias, {"linear_attn.dt_bias"}, {block.heads}, by_head);
  layer.AddVector(Role::kLogRates, {"linear_attn.A_log"}, {block.heads}, by_head);
  layer.AddMatrix(Role::kOutputGate, {"linear_attn.in_proj_z.weight"}, values, hidden, by_value);
  layer.AddVector(Role::kOutputNorm, {"linear_attn.norm.weight"}, {kind.value_dim});
  layer.AddMatrix(Role::kOutput, {"linear_attn.out_proj.weight"}, hidden, values,
                  {by_value.axis, true, kind.value_dim});
}

}  // namespace

ModelDescription ReadQwenDecoder(const Config& config, bool has_experts) {
  RequireFlag(config, "attention_bias", false);
  RequireFlag(config, "attn_output_gate", true);
  const int64_t head_dim = config.Size({"head_dim"}, kMaxHeadDim);
  AttentionBlock attention = ReadAttention(config, GroupedQueryAttention::Norm::kEachHead);
  std::get<GroupedQueryAttention>(attention.kind).gated = true;
  ModelDescription model = ReadBackbone(
      config, {attention, has_experts ? ReadQwenExperts(config) : ReadDenseMlp(config)});
  model.root = "model.language_model.";
  model.zero_centred_norms = true;
  model.rotary = ReadRotary(config, ReadRopeDim(config, "rotary_dim", head_dim));
  ReadLinearLayers(config, ReadGatedDeltaNet(config), model);
  return model;
}

void AddQwenAttention(TableWriter& layer) {
  std::holds_alternative<DeltaAttention>(layer.layer().attention.kind)
      ? AddGatedDeltaNet(layer)
      : AddGroupedQueryAttention(layer);
}

ExpertNames QwenExpertNames() {
  return {.routers = {"mlp.gate.weight"},
          .separate = {{"mlp.experts."}},
          .stacked = {{"mlp.experts.gate_up_proj", "mlp.experts.down_proj"}},
          .shared = {{"mlp.shared_expert."}},
          .shared_gates = {"mlp.shared_expert_gate.weight"}};
}

ModelDescription DescribeQwen35(const Config& config) {
  return WithTensors(ReadQwenDecoder(config, /*has_experts=*/false), {}, AddQwenAttention);
}

ModelDescription DescribeQwen35Moe(const Config& config) {
  return WithTensors(ReadQwenDecoder(config, /*has_experts=*/true), QwenExpertNames(),
                     AddQwenAttention);
}

}  // namespace ringlet::model
