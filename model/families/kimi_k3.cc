// Kimi K3: KDA and gated MLA, with no RoPE, latent experts, and attention residuals.
#include <algorithm>

#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/latent_decoder.h"

namespace ringlet::model {
namespace {

ExpertsBlock ReadKimiExperts(const Config& config) {
  RequireText(config, "hidden_act", "situ");
  RequireText(config, "moe_router_activation_func", "sigmoid");
  RequireFlag(config, "latent_moe_use_norm", true);
  config.Size({"num_expert_group"}, 1, 1);
  ExpertsBlock block =
      ReadExperts(config, "moe_intermediate_size", kernels::Router::Score::kSigmoid);
  block.router.normalise = config.Flag("moe_renormalize", true);
  block.router.scale = static_cast<float>(config.Positive("routed_scaling_factor"));
  block.router_bias = block.router.shared_expert = true;
  block.shared_channels = block.channels * config.Size({"num_shared_experts"}, 64);
  block.glu = {.gate_cap = static_cast<float>(config.Positive("activation_situ_beta")),
               .up_cap = static_cast<float>(config.Positive("activation_situ_linear_beta"))};
  block.latent = config.Size({"routed_expert_hidden_size"}, kMaxHidden);
  return block;
}

// The rates are padded with zeros, and KDA's small tensors are F32.
void RespellKda(TensorSpec& tensor) {
  if (tensor.role == Role::kLogRates) tensor.spellings.front().shape = {RoundUp(tensor.rows, 128)};
  for (const Role role :
       {Role::kQueryFilter, Role::kKeyFilter, Role::kValueFilter, Role::kOutputNorm}) {
    if (tensor.role == role) tensor.precision = Precision::kF32;
  }
}

}  // namespace

ModelDescription DescribeKimiK3(const Config& config) {
  if (config.Has("index_topk")) {
    config.Refuse("index_topk",
                  "asks for K3.1's indexer, which this version does not have. Use Kimi K3.");
  }
  RequireFlag(config, "mla_use_nope", true);
  AttentionBlock attention = ReadLatentAttention(config, /*rotates=*/false);
  auto& latent = std::get<LatentAttention>(attention.kind);
  latent.norm_epsilon = 1e-6F;
  latent.gated = config.Flag("mla_use_output_gate", false);

  ModelDescription model =
      ReadBackbone(config.With("hidden_act", "silu"), {attention, ReadKimiExperts(config)});
  model.root = "language_model.model.";
  const int64_t depth = model.depth();
  model.depth_blocks = {config.Size({"attn_res_block_size"}, INT32_MAX)};
  if (model.depth_blocks->EntriesOf(depth) > kMaxDepthEntries)
    config.Refuse("attn_res_block_size", "makes too many blocks of these layers. Correct it.");
  const Config linear = config.Section({"linear_attn_config"});
  const AttentionBlock kda = ReadKda(config);
  for (const int64_t number : linear.Integers("kda_layers")) {
    if (number < 1 || number > depth)
      linear.Refuse("kda_layers", "should be layers of the model, counted from 1. Correct it.");
    model.layers[number - 1].attention = kda;
  }
  ReadDenseLayers(config, model);

  model = WithTensors(std::move(model),
                      {.routers = {"block_sparse_moe.gate.weight"},
                       .biases = {"block_sparse_moe.gate.e_score_correction_bias"},
                       .separate = {{"block_sparse_moe.experts.", ExpertNames::kNumbered}},
                       .shared = {{"block_sparse_moe.shared_experts."}},
                       .latent = "block_sparse_moe.routed_expert_"},
                      AddLatentOrKda);
  std::ranges::for_each(model.tensors, RespellKda);
  return model;
}

}  // namespace ringlet::model
