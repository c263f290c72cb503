// The input is a config.json and, as a second field, an optional generation_config.json.
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "model/footprint.h"
#include "model/generation_defaults.h"
#include "model/release.h"
#include "model/synth/synth.h"
#include "tests/fuzz/target.h"

namespace ringlet::fuzz {
namespace {

// Within the limits, but with so many tensors that the sanitizers would take seconds over them.
bool IsLarge(const model::Config& config) {
  const auto size = [&](model::Config::Keys keys) { return config.Size(keys, INT32_MAX, 1); };
  const int64_t layers = size({"num_hidden_layers"});
  const int64_t each = std::max(size({"num_experts", "num_local_experts", "n_routed_experts"}),
                                size({"num_attention_heads"}));
  return layers <= 1024 && each <= 1024 && layers * (each + 8) > 1024;
}

void CheckFinite(const model::Rotary& rotary) {
  RINGLET_CHECK(std::isfinite(rotary.scale));
  for (const float frequency : rotary.frequencies) RINGLET_CHECK(std::isfinite(frequency));
}

void CheckNumbers(const model::ModelDescription& model) {
  for (const float number :
       {model.norm_epsilon, model.embedding_scale, model.residual_scale, model.logit_scale}) {
    RINGLET_CHECK(std::isfinite(number));
  }
  CheckFinite(model.rotary);
  for (const auto& [attention, experts] : model.layers) {
    RINGLET_CHECK(std::isfinite(attention.scale) && attention.heads % attention.kv_heads == 0);
    RINGLET_CHECK(experts.router.top_k <= experts.experts);
    if (const auto* kind = std::get_if<model::LatentAttention>(&attention.kind))
      CheckFinite(kind->rotary);
    if (const auto* kind = std::get_if<model::SparseAttention>(&attention.kind))
      CheckFinite(kind->rotary);
  }
}

void CheckTensors(const model::ModelDescription& model) {
  for (const model::TensorSpec& tensor : model.tensors) {
    RINGLET_CHECK(tensor.rows > 0 && tensor.cols > 0 && !tensor.spellings.empty());
    RINGLET_CHECK(tensor.stored_bytes() >= 0);
    for (const auto& [name, shape, first_row] : tensor.spellings) {
      const int64_t stored = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
      RINGLET_CHECK(first_row * shape.back() + tensor.rows * tensor.cols <= stored);
    }
  }
}

model::Shard WholeOf(const model::ModelDescription& model) {
  model::Shard shard{.vocabulary = {0, model.vocabulary}};
  for (const auto& [attention, experts] : model.layers) {
    model::LayerShard layer{{0, attention.heads}, {0, attention.kv_heads}, {0, attention.kv_heads}};
    for (int64_t e = 0; e < experts.experts_in_all(); ++e) {
      layer.experts.push_back({0, experts.ChannelsOf(e)});
    }
    shard.layers.push_back(std::move(layer));
  }
  return shard;
}

void Run(std::string_view bytes) {
  Input input(bytes);
  const std::string_view text = input.Field();
  const model::Config config = model::Config::Parse(text, "config.json");
  if (IsLarge(config)) return;
  model::ModelDescription model =
      model::Describe(config, /*with_drafter=*/model::ShipsDrafter(config));
  if (model.family == "deepseek_v41") model::ApplyRelease(model, "1017");
  CheckNumbers(model);
  CheckTensors(model);
  const model::EngineConfig engine{.max_model_len = model.max_positions,
                                   .max_num_seqs = 4,
                                   .max_num_batched_tokens = 64,
                                   .cache_pages = 8,
                                   .trained_cache = config.Digest() % 2 == 0};
  RINGLET_CHECK(
      model::FootprintOf({model, WholeOf(model), engine, kernels::kCpuLayout}).peak_bytes() > 0);

  if (input.rest().empty()) return;
  PutInScratch("config.json", text);
  PutInScratch("generation_config.json", input.rest());
  const model::GenerationDefaults defaults = model::ReadGenerationDefaults(Scratch());
  RINGLET_CHECK(defaults.max_tokens.value_or(1) > 0);
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const std::filesystem::path family : {"deepseek_v3", "deepseek_v4", "granitemoe", "llama",
                                             "minimax_m2_fp8", "qwen2", "qwen3", "qwen3_moe"}) {
    seeds.push_back(ReadTestData("models" / family / "config.json"));
  }
  seeds.back() += '\0' + ReadTestData("models/qwen3_moe/generation_config.json");
  for (const char* preset : {"tiny-deepseek-v3", "tiny-deepseek-v4", "tiny-deepseek-v41",
                             "tiny-dspark", "tiny-deepseek-v4-mtp", "tiny-glm", "tiny-glm-flash",
                             "tiny-qwen35", "tiny-qwen4", "tiny-kimi-k3"}) {
    seeds.push_back(model::SynthPreset(preset).config_json);
  }
  for (const char* format : {"mxfp4-all", "mxfp4-ct", "exl3", "nvfp4-mixed", "int4", "gptq"}) {
    seeds.push_back(model::SynthPreset("tiny-deepseek-v41", format).config_json);
  }
  return seeds;
}

}  // namespace

const Target kConfig = {"config", Run, Seeds};

}  // namespace ringlet::fuzz
