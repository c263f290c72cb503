#include <algorithm>

#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/tensor_table.h"

namespace ringlet::model {

ModelDescription DescribeQwen3Moe(const Config& config) {
  const AttentionBlock attention = ReadAttention(config, GroupedQueryAttention::Norm::kEachHead);
  ExpertsBlock experts =
      ReadExperts(config, "moe_intermediate_size", kernels::Router::Score::kSoftmax);
  experts.router.normalise = config.Flag("norm_topk_prob", false);
  ModelDescription model = ReadDecoder(config, {attention, experts});

  const int64_t sparse_step = config.Size({"decoder_sparse_step"}, INT32_MAX, 1);
  const std::vector<int64_t> dense = config.Integers("mlp_only_layers");
  for (int64_t i = 0; i < std::ssize(model.layers); ++i) {
    if ((i + 1) % sparse_step != 0 || std::count(dense.begin(), dense.end(), i) > 0) {
      model.layers[i].experts = ReadDenseMlp(config);
    }
  }
  return WithTensors(std::move(model),
                     {.routers = {"mlp.gate.weight"},
                      .separate = {{"mlp.experts."}},
                      .stacked = {{"mlp.experts.gate_up_proj", "mlp.experts.down_proj"}}});
}

}  // namespace ringlet::model
