#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/rotary.h"
#include "model/families/tensor_table.h"

namespace ringlet::model {

ModelDescription DescribeMinimaxM2(const Config& config) {
  using Norm = GroupedQueryAttention::Norm;
  RequireText(config, "qk_norm_type", "per_layer");
  RequireText(config, "scoring_func", "sigmoid");
  if (config.Number("shared_intermediate_size", 0) != 0) {
    config.Refuse("shared_intermediate_size",
                  "asks for a shared expert, which this version does not have for this family. Use "
                  "another checkpoint.");
  }
  const int64_t head_dim = config.Size({"head_dim"}, kMaxHeadDim);
  ExpertsBlock experts = ReadExperts(config, "intermediate_size", kernels::Router::Score::kSigmoid);
  experts.router_bias = config.Flag("use_routing_bias", true);
  const Layer layer{
      ReadAttention(config, config.Flag("use_qk_norm", true) ? Norm::kAcrossHeads : Norm::kNone),
      experts};
  return WithTensors(
      ReadDecoder(config, layer, ReadRopeDim(config, "rotary_dim", head_dim)),
      {.routers = {"block_sparse_moe.gate.weight", "mlp.gate.weight"},
       .router_precision = Precision::kF32,
       .biases = {"block_sparse_moe.e_score_correction_bias", "mlp.e_score_correction_bias"},
       .separate = {{"block_sparse_moe.experts.", ExpertNames::kNumbered}},
       .stacked = {{"mlp.experts.gate_up_proj", "mlp.experts.down_proj"}}});
}

}  // namespace ringlet::model
