#include "model/description.h"

#include <array>

#include "core/error.h"
#include "model/checkpoint/formats/announced.h"
#include "model/families/families.h"

namespace ringlet::model {
namespace {

struct Family {
  std::string_view model_type;
  ModelDescription (*describe)(const Config&);
  void (*add_drafter)(const Config&, ModelDescription&) = nullptr;
};

constexpr std::array kFamilies = {
    Family{"deepseek_v3", DescribeDeepseekV3},
    Family{"deepseek_v4", DescribeDeepseekV4},
    Family{"deepseek_v41", DescribeDeepseekV41, AddDspark},
    Family{"granitemoe", DescribeGraniteMoe},
    Family{"llama", DescribeLlama},
    Family{"minimax_m2", DescribeMinimaxM2},
    Family{"qwen2", DescribeQwen2},
    Family{"qwen3", DescribeQwen3},
    Family{"qwen3_moe", DescribeQwen3Moe},
};

}  // namespace

std::optional<int64_t> ModelDescription::max_rollback() const {
  std::optional<int64_t> most;
  for (const Layer& layer : layers) {
    if (const auto limit = layer.attention.traits().max_rollback)
      most = std::min(*limit, most.value_or(*limit));
  }
  return most;
}

ModelDescription Describe(const Config& config, bool with_drafter) {
  std::string model_type = config.Text({"model_type"});
  // As transformers saves the language model of a checkpoint that also has a vision tower.
  if (model_type.ends_with("_text")) model_type.resize(model_type.size() - 5);
  std::string known;
  for (const Family& family : kFamilies) {
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
    if (family.model_type != model_type) continue;
    ModelDescription model = family.describe(config);
    model.family = model_type;
    if (with_drafter && family.add_drafter == nullptr) {
      throw InputError(
          "Ringlet has no DSpark drafter for a {} model. Give --speculative-config the method "
          "ngram.",
          model_type);
    }
    if (with_drafter) family.add_drafter(config, model);
    AnnounceFormats(config, model);
    // Many models that were only quantised afterwards announce this too.
    model.fp8_activations &= config.Section({"quantization_config"}).Has("activation_scheme");
    return model;
  }
  config.Refuse("model_type",
                fmt::format("is '{:.60}', a family that Ringlet does not know. Use one of: {}.",
                            config.Text({"model_type"}), known));
}

}  // namespace ringlet::model
