#include "cli/flags/engine_flags.h"

#include "cli/flags/options.h"
#include "cli/speculative_config.h"
#include "core/error.h"
#include "core/units.h"
#include "kernels/ops/candidates.h"

namespace ringlet::cli {
namespace {

// As ParseSize, or as vLLM writes it: bytes alone, or with k, m or g, which are binary in capitals.
int64_t ParseByteCount(std::string size) {
  if (size.empty()) return ParseSize(size);
  const char last = size.back();
  if (std::string_view("KMGT").find(last) != std::string_view::npos) size += 'i';
  return ParseSize(last == 'b' || last == 'B' ? size : size + 'B');
}

// As vLLM writes it: 128k is 128,000, and 128K is 131,072.
std::string ToCount(std::string& text) {
  if (!text.empty() && std::string_view("kKmM").find(text.back()) != std::string_view::npos) {
    try {
      text = std::to_string(ParseByteCount(text));
    } catch (const InputError&) {
      return text + " is not a count. Write one such as 4096 or 128k";
    }
  }
  return "";
}

// Every member of the engine config reaches the workers with no further code.
void AddEngineConfig(CLI::App& app, model::EngineConfig& engine) {
  AddChoice<transport::Wire>(app, "--dtype",
                             {{"auto", transport::Wire::kBf16}, {"float32", transport::Wire::kF32}},
                             "float32 keeps activations in F32, in all-reduces and in GEMMs",
                             [&engine](transport::Wire wire) { engine.wire = wire; });
  struct Cache {
    DType dtype = DType::kBf16;
    bool trained = false;
    bool fp8 = false;
  };
  const Cache fp8{.trained = true, .fp8 = true};
  AddChoice<Cache>(app, "--kv-cache-dtype",
                   {{"auto", {.trained = true}},
                    {"bf16", {}},
                    {"bfloat16", {}},
                    {"f32", {DType::kF32}},
                    {"fp8", fp8},
                    {"fp8_e4m3", fp8},
                    {"fp8_ds_mla", fp8}},
                   "auto is the quantised format that the model was trained with, or else bf16",
                   [&engine](Cache cache) {
                     engine.cache_dtype = cache.dtype;
                     engine.trained_cache = cache.trained;
                     engine.fp8_cache = cache.fp8;
                   });
  app.add_flag("--enable-prefix-caching,!--no-enable-prefix-caching", engine.prefix_cache,
               "Reuse the KV cache of a prefix that prompts share [on]")
      ->default_str("");
  app.add_flag("--exact", engine.exact, "The same bits on any number of workers, in any batch");
  app.add_flag("--enforce-eager", engine.enforce_eager,
               "Capture no CUDA graphs: launch every kernel");
  AddKernels(app, engine.kernels);
  app.add_option_function<std::string>(
         "--speculative-config",
         [&engine](const std::string& text) { engine.speculation = ParseSpeculativeConfig(text); },
         R"(Speculative decoding: '{"method": "ngram"}', "mtp", or "dspark" for DeepSeek-V4.1)")
      ->type_name("JSON");
}

}  // namespace

void AddKernels(CLI::App& app, std::string& wishes) {
  app.add_option_function<std::string>(
      "--kernels",
      [&wishes](const std::string& text) {
        kernels::ParseKernelWishes(text);
        wishes = text;
      },
      "A GPU's kernels: auto, general, tuned, block-scaled, cublas, or SLOT=NAME,... [auto]");
}

void AddPlanOptions(CLI::App& app, coordinator::PlanOptions& plan) {
  AddChoice<coordinator::Placement>(
      app, "--expert-placement",
      {{"striped", coordinator::Placement::kStriped}, {"whole", coordinator::Placement::kWhole}},
      "Split every expert (tensor parallel), or give each to one rank (expert parallel)",
      [&plan](coordinator::Placement placement) { plan.placement = placement; });
  app.add_option_function<std::string>(
         "--max-model-len",
         [&plan](const std::string& text) {
           if (text != "auto" && text != "-1") plan.max_model_len = std::stoll(text);
         },
         "Tokens in one sequence, such as 128k [auto: the model's limit, lowered to what fits]")
      ->type_name("N")
      ->transform(CLI::Validator(ToCount, ""))
      ->check([](std::string text) {
        return text == "auto" || text == "-1" ? "" : CLI::Range(int64_t{2}, kMaxTokens)(text);
      });
  AddOptional(app, "--kv-cache-tokens", plan.cache_tokens,
              "Tokens in the KV cache, for all sequences [what is left of a GPU, or half of that "
              "on a CPU]")
      ->transform(CLI::Validator(ToCount, ""))
      ->check(CLI::Range(int64_t{2}, coordinator::kMostCacheTokens));
  app.add_option_function<std::string>(
         "--kv-cache-memory-bytes",
         [&plan](const std::string& size) { plan.cache_bytes = ParseByteCount(size); },
         "The same, as its size on each rank, such as 20GiB")
      ->type_name("SIZE");
  app.add_option("--gpu-memory-utilization", plan.gpu_memory_utilization,
                 "The share of a GPU's free memory that its worker takes")
      ->check([](const std::string& text) {
        const double share = std::strtod(text.c_str(), nullptr);
        return share > 0 && share <= 1 ? ""
                                       : text + " is out of range. Use a share above 0, up to 1";
      });
  AddOptional(app, "--max-num-seqs", plan.max_num_seqs,
              "Sequences that run at one time [32, or up to 256 on a large GPU]")
      ->check(CLI::Range(1, 1024));
  AddOptional(app, "--max-num-batched-tokens", plan.max_num_batched_tokens,
              "Tokens in one step [512, or up to 8192 on a GPU]")
      ->transform(CLI::Validator(ToCount, ""))
      ->check(CLI::Range(1, 65536));
  AddEngineConfig(app, plan.engine);
}

}  // namespace ringlet::cli
