#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/tensor_table.h"

namespace ringlet::model {

ModelDescription DescribeGraniteMoe(const Config& config) {
  const auto multiplier = [&](std::string_view key) {
    return static_cast<float>(config.Positive(key, 1));
  };
  AttentionBlock attention = ReadAttention(config);
  attention.scale = multiplier("attention_multiplier");
  ModelDescription model = ReadDecoder(
      config,
      {attention, ReadExperts(config, "intermediate_size", kernels::Router::Score::kSoftmax)});
  model.embedding_scale = multiplier("embedding_multiplier");
  model.residual_scale = multiplier("residual_multiplier");
  model.logit_scale = 1 / multiplier("logits_scaling");
  return WithTensors(
      std::move(model),
      {.routers = {"block_sparse_moe.router.layer.weight", "block_sparse_moe.router.weight"},
       .stacked = {
           {"block_sparse_moe.input_linear.weight", "block_sparse_moe.output_linear.weight"},
           {"block_sparse_moe.experts.gate_up_proj", "block_sparse_moe.experts.down_proj"}}});
}

}  // namespace ringlet::model
