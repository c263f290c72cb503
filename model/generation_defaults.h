#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/sampling.h"

namespace ringlet::model {

struct GenerationDefaults {
  Sampling sampling;
  std::vector<int32_t> stop_tokens;
  std::optional<int64_t> max_tokens;
  bool max_tokens_is_cap = false;  // The operator set it, not the model's maker.
};

// As vLLM's flags of these names.
struct GenerationOptions {
  std::string generation_config = "auto";  // Or "vllm" for no sampling defaults, or a folder.
  std::string overrides;                   // As Config::Overridden takes them.
};

// From generation_config.json, which is optional, and config.json.
GenerationDefaults ReadGenerationDefaults(const std::filesystem::path& folder,
                                          const GenerationOptions& options = {});

// Throws FieldError for the setting which is out of range.
void CheckSampling(const Sampling& sampling);

}  // namespace ringlet::model
