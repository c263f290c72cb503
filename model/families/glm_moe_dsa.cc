// GLM-5.2 and 5.3, and DeepSeek-V3.2: DeepSeek-V3, with an indexer that selects single tokens.
#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/latent_decoder.h"

namespace ringlet::model {
namespace {

ModelDescription DescribeDsa(const Config& config, bool interleaved) {
  using Pairs = kernels::RowRecipe::Pairs;
  RequireFlag(config, "indexer_rope_interleave", interleaved);
  AttentionBlock attention = ReadLatentAttention(config);
  std::get<LatentAttention>(attention.kind).norm_epsilon = 1e-6F;  // As in transformers.
  ModelDescription model = ReadBackbone(config, {attention, ReadGroupedExperts(config)});
  ReadDenseLayers(config, model);
  ReadIndexers(config, 1, interleaved ? Pairs::kFirstAdjacent : Pairs::kFirstHalves, model);
  return WithTensors(std::move(model), DeepseekExpertNames(), AddLatentOrKda);
}

}  // namespace

ModelDescription DescribeGlmMoeDsa(const Config& config) {
  return DescribeDsa(config, /*interleaved=*/true);
}

ModelDescription DescribeDeepseekV32(const Config& config) {
  ModelDescription model = DescribeDsa(config, /*interleaved=*/false);
  model.fp8_activations = true;
  return model;
}

}  // namespace ringlet::model
