#include "model/description.h"

#include <array>

#include "core/error.h"
#include "model/checkpoint/formats/announced.h"
#include "model/families/families.h"

namespace ringlet::model {
namespace {

struct Drafter {
  std::string_view key;  // It is positive in a config whose checkpoint has the drafter.
  void (*add)(const Config&, ModelDescription&) = nullptr;
};

constexpr Drafter kLatentMtp = {"num_nextn_predict_layers", AddLatentMtp};
constexpr Drafter kQwenMtp = {"mtp_num_hidden_layers", AddQwenMtp};

struct Family {
  std::string_view model_type;
  ModelDescription (*describe)(const Config&);
  Drafter drafter;

  bool ShipsDrafter(const Config& config) const {
    return drafter.add != nullptr && config.Number(drafter.key, 0) > 0;
  }
};

constexpr std::array kFamilies = {
    Family{"deepseek_v3", DescribeDeepseekV3, kLatentMtp},
    Family{"deepseek_v32", DescribeDeepseekV32, kLatentMtp},
    Family{"deepseek_v4", DescribeDeepseekV4, {kLatentMtp.key, AddDeepseekV4Mtp}},
    Family{"deepseek_v41", DescribeDeepseekV41, {"dspark_block_size", AddDspark}},
    Family{"glm5_next", DescribeGlm5Next, kLatentMtp},
    Family{"glm_moe_dsa", DescribeGlmMoeDsa, kLatentMtp},
    Family{"granitemoe", DescribeGraniteMoe},
    Family{"kimi_k3", DescribeKimiK3},
    Family{"llama", DescribeLlama},
    Family{"minimax_m2", DescribeMinimaxM2},
    Family{"qwen2", DescribeQwen2},
    Family{"qwen3", DescribeQwen3},
    Family{"qwen3_5", DescribeQwen35, kQwenMtp},
    Family{"qwen3_5_moe", DescribeQwen35Moe, kQwenMtp},
    Family{"qwen3_moe", DescribeQwen3Moe},
    Family{"qwen4_exp", DescribeQwen4Exp, kQwenMtp},
};

const Family& FamilyOf(const Config& config) {
  std::string model_type = config.Text({"model_type"});
  // As transformers saves the language model of a checkpoint that also has a vision tower.
  if (model_type.ends_with("_text")) model_type.resize(model_type.size() - 5);
  std::string known;
  for (const Family& family : kFamilies) {
    if (family.model_type == model_type) return family;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
  }
  config.Refuse("model_type",
                fmt::format("is '{:.60}', a family that Ringlet does not know. Use one of: {}.",
                            config.Text({"model_type"}), known));
}

}  // namespace

std::optional<int64_t> ModelDescription::MaxRollback(const EngineConfig& engine) const {
  std::optional<int64_t> most;
  for (const Layer& layer : layers) {
    const AttentionTraits traits = layer.attention.traits();
    const std::optional<int64_t> limit =
        traits.recurrent ? DeltaAttention::KeptTokens(engine) : traits.max_rollback;
    if (limit) most = std::min(*limit, most.value_or(*limit));
  }
  return most;
}

std::array<std::string, 2> ModelDescription::NamesFor(const std::string& published) const {
  // It adds "model." to names that lack it, and drops the language model's own prefix.
  return {published, "model." + published.substr(published.starts_with(root) ? root.size() : 0)};
}

bool ShipsDrafter(const Config& config) { return FamilyOf(config).ShipsDrafter(config); }

ModelDescription Describe(const Config& config, bool with_drafter) {
  const Family& family = FamilyOf(config);
  ModelDescription model = family.describe(config);
  model.family = family.model_type;
  if (with_drafter && family.drafter.add == nullptr) {
    throw InputError(
        "Ringlet has no drafter for a {} model. Give --speculative-config the method ngram.",
        model.family);
  }
  if (with_drafter && !family.ShipsDrafter(config)) {
    config.Refuse(family.drafter.key,
                  "is missing or 0, so this checkpoint has no drafter. Give "
                  "--speculative-config the method ngram.");
  }
  if (with_drafter) family.drafter.add(config, model);
  AnnounceFormats(config, model);
  // Many models that were only quantised afterwards announce this too.
  model.fp8_activations &= config.Section({"quantization_config"}).Has("activation_scheme");
  return model;
}

}  // namespace ringlet::model
