#include "model/description.h"

#include <array>
#include <cctype>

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

// A later release whose config is its family's, but whose arithmetic is not.
struct Variant {
  std::string_view family;
  std::string_view name;
  void (*apply)(ModelDescription&);
};

constexpr std::array kVariants = {Variant{"deepseek_v41", "1017", MakeDeepseekV41Of1017}};

bool HasWord(std::string_view text, std::string_view word) {
  const auto part_of_word = [&](size_t i) {
    return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!part_of_word(at - 1) && !part_of_word(at + word.size())) return true;
  }
  return false;
}

// As given and behind any link. The Hugging Face cache has the model's name two folders up.
std::string NamesOf(const std::filesystem::path& folder) {
  std::error_code ignored;
  const std::filesystem::path real = canonical(folder, ignored);
  const bool in_cache = real.parent_path().filename() == "snapshots";
  return fmt::format("{} {}", (folder / "").lexically_normal().parent_path().filename().string(),
                     (in_cache ? real.parent_path().parent_path() : real).filename().string());
}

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
    return model;
  }
  config.Refuse("model_type",
                fmt::format("is '{:.60}', a family that Ringlet does not know. Use one of: {}.",
                            config.Text({"model_type"}), known));
}

void ChooseVariant(ModelDescription& model, std::string_view variant,
                   const std::filesystem::path& folder) {
  std::string known = model.variant.empty() ? "auto" : "auto, " + model.variant;
  for (const Variant& release : kVariants) {
    if (release.family != model.family) continue;
    known += fmt::format(", {}", release.name);
    if (variant == "auto" ? !HasWord(NamesOf(folder), release.name) : variant != release.name)
      continue;
    release.apply(model);
    model.variant = release.name;
    return;
  }
  if (variant == "auto" || variant == model.variant) return;
  throw InputError("A {} model has no variant '{:.60}'. Give --model-variant one of: {}.",
                   model.family, variant, known);
}

}  // namespace ringlet::model
