// GLM-5.3-Flash: KDA and indexed MLA, with no RoPE, on hyper-connections.
#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/latent_decoder.h"

namespace ringlet::model {

ModelDescription DescribeGlm5Next(const Config& config) {
  for (const char* key :
       {"mhc", "mla_use_nope", "index_kpool_compress", "index_kpool_always_select_tail"})
    RequireFlag(config, key, true);
  if (config.Number("qk_rope_head_dim") != 0)
    config.Refuse("qk_rope_head_dim", "should be 0: this family has no RoPE. Correct it.");
  ExpertsBlock experts = ReadGroupedExperts(config);
  experts.glu.limit = static_cast<float>(config.Positive("swiglu_limit"));

  ModelDescription model =
      ReadBackbone(config, {ReadLatentAttention(config, /*rotates=*/false), experts});
  model.root = "model.language_model.";
  model.hyper_connections = ReadHyperConnections(config);
  model.hyper_connections->mean_head = true;
  ReadLinearLayers(config, ReadKda(config), model);
  ReadDenseLayers(config, model);
  const int64_t pool = config.Size({"index_kpool"}, kPageTokens);
  if (pool == 1) config.Refuse("index_kpool", "should be at least 2. Correct it.");
  ReadIndexers(config, pool, {}, model);
  return WithTensors(std::move(model), DeepseekExpertNames(), AddLatentOrKda);
}

}  // namespace ringlet::model
