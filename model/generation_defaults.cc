#include "model/generation_defaults.h"

#include <algorithm>

#include "core/field_error.h"
#include "model/config.h"
#include "text/added_token_ids.h"
#include "text/model_folder.h"

namespace ringlet::model {

GenerationDefaults ReadGenerationDefaults(const std::filesystem::path& folder,
                                          const GenerationOptions& options) {
  constexpr const char* kName = "generation_config.json";
  std::filesystem::path path = text::MetadataFile(folder, kName);
  const Config none = Config::Parse("{}", path.string());
  const Config own = exists(path) ? Config::Read(path) : none;
  Config config = options.generation_config == "vllm" ? none : own;
  const bool from_folder =
      options.generation_config != "auto" && options.generation_config != "vllm";
  if (from_folder)
    config = Config::Read(path = std::filesystem::path(options.generation_config) / kName);
  config = config.Overridden(options.overrides);
  GenerationDefaults defaults;
  defaults.sampling = {
      .temperature = static_cast<float>(config.Number("temperature", 1)),
      .top_k = static_cast<int32_t>(std::clamp<double>(config.Number("top_k", 0), 0, INT32_MAX)),
      .top_p = static_cast<float>(config.Number("top_p", 1)),
      .min_p = static_cast<float>(config.Number("min_p", 0)),
      .repetition_penalty = static_cast<float>(config.Number("repetition_penalty", 1))};
  if (config.Has("max_new_tokens")) {
    defaults.max_tokens = config.Size({"max_new_tokens"}, INT32_MAX);
    defaults.max_tokens_is_cap =
        from_folder || none.Overridden(options.overrides).Has("max_new_tokens");
  }
  try {
    CheckSampling(defaults.sampling);
  } catch (const InputError& error) {
    throw InputError("{}{}: {}", path.string(),
                     options.overrides.empty() ? "" : " with its overrides", error.what());
  }
  // Some exports carry a wrong id in config.json, so it counts only where this file has none.
  const Config stops = config.Has("eos_token_id") ? config
                       : own.Has("eos_token_id")
                           ? own
                           : Config::Read(text::MetadataFile(folder, "config.json"));
  for (const int64_t id : stops.Integers("eos_token_id")) {
    defaults.stop_tokens.push_back(static_cast<int32_t>(id));
  }
  // Qwen's config.json names the end of a document, and only its tokenizer the end of a turn.
  if (!none.Overridden(options.overrides).Has("eos_token_id")) {
    const std::optional<int32_t> eos = text::FindTokenizerEos(folder);
    if (eos && std::ranges::count(defaults.stop_tokens, *eos) == 0) {
      defaults.stop_tokens.push_back(*eos);
    }
  }
  return defaults;
}

void CheckSampling(const Sampling& sampling) {
  const auto require = [](bool holds, const char* name, double value, std::string_view range) {
    if (!holds) throw FieldError(name, "is {:g}. Set it {}.", value, range);
  };
  require(sampling.temperature >= 0 && sampling.temperature <= 1000, "temperature",
          sampling.temperature, "from 0 (greedy) to 1000");
  require(sampling.top_k >= -1, "top_k", sampling.top_k, "to a positive count, or 0 to keep all");
  require(sampling.top_p > 0 && sampling.top_p <= 1, "top_p", sampling.top_p,
          "above 0 and at most 1");
  require(sampling.min_p >= 0 && sampling.min_p <= 1, "min_p", sampling.min_p, "from 0 to 1");
  require(sampling.repetition_penalty >= 0.01F && sampling.repetition_penalty <= 100,
          "repetition_penalty", sampling.repetition_penalty, "from 0.01 to 100; 1 has no effect");
  for (const auto& [name, penalty] : {std::pair("presence_penalty", sampling.presence_penalty),
                                      std::pair("frequency_penalty", sampling.frequency_penalty)}) {
    require(penalty >= -2 && penalty <= 2, name, penalty, "from -2 to 2");
  }
}

}  // namespace ringlet::model
