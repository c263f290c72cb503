#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/latent_decoder.h"

namespace ringlet::model {

ModelDescription DescribeDeepseekV3(const Config& config) {
  ModelDescription model =
      ReadBackbone(config, {ReadLatentAttention(config), ReadGroupedExperts(config)});
  model.fp8_activations = true;
  ReadDenseLayers(config, model);
  return WithTensors(std::move(model), DeepseekExpertNames(), AddLatentOrKda);
}

}  // namespace ringlet::model
