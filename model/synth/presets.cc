#include <array>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "model/checkpoint/formats/format.h"
#include "model/synth/synth.h"

namespace ringlet::model {
namespace {

using Json = nlohmann::ordered_json;

struct Preset {
  std::string_view name;
  std::string_view model_type;
  std::string_view architecture;
  std::string_view format;
  Members members;
};

constexpr std::string_view kCommon = R"(
  "torch_dtype": "bfloat16", "rms_norm_eps": 1e-06, "rope_theta": 1000000.0, "eos_token_id": 0)";

// Nothing in the tiny models divides evenly.
constexpr std::string_view kTiny = R"(
  "hidden_size": 72, "num_hidden_layers": 3, "intermediate_size": 176, "vocab_size": 1031,
  "num_attention_heads": 9, "num_key_value_heads": 3, "head_dim": 24,
  "max_position_embeddings": 4096)";

// Widths that every format can hold, and that leave its blocks ragged.
constexpr std::string_view kTinyPacked = R"(
  "hidden_size": 160, "num_hidden_layers": 3, "intermediate_size": 288, "vocab_size": 1031,
  "max_position_embeddings": 65536, "num_experts_per_tok": 3)";

constexpr std::string_view kMinimax = R"(
  "num_attention_heads": 10, "num_key_value_heads": 5, "head_dim": 128, "rotary_dim": 64,
  "num_local_experts": 7)";

constexpr std::string_view kV3 = R"(
  "num_attention_heads": 7, "q_lora_rank": 96, "kv_lora_rank": 160, "qk_nope_head_dim": 48,
  "qk_rope_head_dim": 16, "v_head_dim": 64, "first_k_dense_replace": 1, "n_routed_experts": 12,
  "moe_intermediate_size": 160, "n_shared_experts": 1, "n_group": 4, "topk_group": 2,
  "routed_scaling_factor": 2.5, "rope_scaling": {"type": "yarn", "factor": 40, "mscale": 1.0,
  "mscale_all_dim": 1.0, "original_max_position_embeddings": 64})";

constexpr std::string_view kTinySparse = R"(
  "num_attention_heads": 15, "o_groups": 5, "head_dim": 128, "qk_rope_head_dim": 32,
  "q_lora_rank": 96, "o_lora_rank": 128, "sliding_window": 12, "index_n_heads": 16,
  "index_head_dim": 64, "index_topk": 9, "n_routed_experts": 7, "n_shared_experts": 1,
  "moe_intermediate_size": 288, "routed_scaling_factor": 1.5, "swiglu_limit": 1.5, "hc_mult": 4,
  "hc_sinkhorn_iters": 20, "hc_eps": 1e-06, "rope_theta": 10000, "compress_rope_theta": 160000,
  "rope_scaling": {"type": "yarn", "factor": 16, "original_max_position_embeddings": 4096})";

constexpr std::string_view kV4 = R"(
  "num_hidden_layers": 4, "compress_ratios": [0, 4, 20, 4, 0], "num_hash_layers": 1)";

// `engram_compressed_vocab_size` is what the small tokenizer's ids come to.
constexpr std::string_view kV41 = R"(
  "num_hidden_layers": 5, "compress_ratios": [0, 2, 2, 1, 1], "kv_source_layer_ids": [1, 3],
  "index_source_layer_ids": [1, 3, 4], "candidate_source_layer_id": 3, "candidate_topk_blocks": 4,
  "candidate_block_size": 4, "engram_layer_ids": [1, 3], "engram_max_ngram_size": 4,
  "engram_vocab_size": 101, "engram_n_heads": 2, "engram_head_dim": 64, "engram_pad_token_id": 2,
  "engram_compressed_vocab_size": 922, "rms_norm_eps": 1e-20)";

constexpr std::string_view kDspark = R"(
  "num_nextn_predict_layers": 2, "dspark_block_size": 5, "dspark_noise_token_id": 1000,
  "dspark_target_layer_ids": [2, 4], "dspark_markov_rank": 33, "dspark_n_routed_experts": 3,
  "dspark_num_experts_per_tok": 2)";

// DeepSeek-V4.1-Flash, but for the number of layers, of experts and of rows in its Engram table.
constexpr std::string_view kSlice = R"(
  "hidden_size": 5120, "vocab_size": 129280, "max_position_embeddings": 1048576,
  "num_attention_heads": 64, "o_groups": 8, "head_dim": 512, "qk_rope_head_dim": 64,
  "q_lora_rank": 1280, "o_lora_rank": 1024, "sliding_window": 128, "index_n_heads": 32,
  "index_head_dim": 128, "index_topk": 512, "moe_intermediate_size": 2304, "swiglu_limit": 10.0,
  "num_experts_per_tok": 6, "n_routed_experts": 16, "num_hidden_layers": 4,
  "compress_ratios": [0, 2, 1, 1], "kv_source_layer_ids": [1, 2],
  "index_source_layer_ids": [1, 2, 3], "candidate_source_layer_id": 2,
  "candidate_topk_blocks": 2048, "candidate_block_size": 8, "engram_layer_ids": [1],
  "engram_vocab_size": 16000, "engram_n_heads": 8, "engram_head_dim": 256,
  "engram_compressed_vocab_size": 129171,
  "rope_scaling": {"type": "yarn", "factor": 16, "original_max_position_embeddings": 65536})";

constexpr std::string_view kWhole = R"(
  "n_routed_experts": 384, "num_hidden_layers": 40, "kv_source_layer_ids": [2, 8, 14, 20],
  "index_source_layer_ids": [2, 8, 14, 20, 24, 28, 32, 36], "candidate_source_layer_id": 20,
  "engram_layer_ids": [1, 14], "compress_ratios": [0, 0, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2,
  2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1])";

constexpr std::string_view kMtp = R"("num_nextn_predict_layers": 1)";

// Enough index heads that scores seldom tie at zero, and a top-k that short prompts overflow.
constexpr std::string_view kDsa = R"(
  "index_n_heads": 16, "index_head_dim": 32, "index_topk": 12, "num_nextn_predict_layers": 1)";
constexpr std::string_view kGlm = R"(
  "n_group": 1, "topk_group": 1, "n_routed_experts": 7, "rope_scaling": null,
  "indexer_types": ["full", "shared", "full"])";
constexpr std::string_view kGlmFlash = R"(
  "n_group": 1, "topk_group": 1, "n_routed_experts": 7, "rope_scaling": null, "qk_rope_head_dim": 0,
  "layer_types": ["linear_attention", "deepseek_sparse_attention", "linear_attention"],
  "linear_attn_config": {"num_heads": 5, "head_dim": 64, "short_conv_kernel_size": 4,
  "gate_lower_bound": -5.0}, "index_kpool": 4, "swiglu_limit": 1.5, "hc_mult": 4,
  "hc_sinkhorn_iters": 20, "hc_eps": 1e-06)";

// GLM-5.3-Flash, but for the number of layers and of experts.
constexpr std::string_view kGlmSlice = R"(
  "hidden_size": 4096, "vocab_size": 154880, "max_position_embeddings": 1048576,
  "num_hidden_layers": 4, "first_k_dense_replace": 0, "intermediate_size": 12288,
  "layer_types": ["linear_attention", "linear_attention", "linear_attention", "full_attention"],
  "linear_attn_config": {"num_heads": 64, "head_dim": 128, "short_conv_kernel_size": 4,
  "gate_lower_bound": -5.0}, "num_attention_heads": 64, "q_lora_rank": 1536, "kv_lora_rank": 512,
  "qk_nope_head_dim": 256, "v_head_dim": 256, "index_n_heads": 32, "index_head_dim": 128,
  "index_topk": 2048, "n_routed_experts": 32, "num_experts_per_tok": 8,
  "moe_intermediate_size": 2048, "swiglu_limit": 10.0,
  "quantization_config": {"ignore": ["lm_head", "*self_attn*", "*shared_experts*"]})";

constexpr std::string_view kQwen35 = R"(
  "layer_types": ["linear_attention", "full_attention", "linear_attention"],
  "num_attention_heads": 10, "num_key_value_heads": 2, "head_dim": 64, "partial_rotary_factor": 0.25,
  "linear_num_key_heads": 3, "linear_num_value_heads": 9, "linear_key_head_dim": 32,
  "linear_value_head_dim": 48, "linear_conv_kernel_dim": 4, "num_experts": 7,
  "moe_intermediate_size": 160, "shared_expert_intermediate_size": 96, "mtp_num_hidden_layers": 1)";
constexpr std::string_view kQwen4 = R"(
  "output_gate_type": "sigmoid", "hc_count": 4, "hc_lowrank": 24, "indexer_n_heads": 16,
  "indexer_head_dim": 32, "indexer_budget": 12, "indexer_compress_ratio": 4, "ple_layer_ids": [3],
  "ple_embed_dim": 96, "ple_conv_kernel_size": 4, "ngram_size": 3, "heads_per_ngram": 2,
  "ngram_vocab_size_base": 100, "make_ngram_vocab_size_divisible_by": 16, "split_ngram_parts": 5)";

constexpr std::string_view kKimi = R"(
  "rope_scaling": null, "num_experts": 7, "num_shared_experts": 2, "routed_expert_hidden_size": 96,
  "hidden_act": "situ", "activation_situ_beta": 1.5, "activation_situ_linear_beta": 2.5,
  "mla_use_output_gate": true, "attn_res_block_size": 2, "linear_attn_config": {"num_heads": 5,
  "head_dim": 32, "short_conv_kernel_size": 4, "gate_lower_bound": -5.0, "use_full_rank_gate": true,
  "kda_layers": [1, 2]})";

constexpr std::string_view kBench = R"(
  "hidden_size": 2048, "num_hidden_layers": 8, "intermediate_size": 6144, "vocab_size": 32000,
  "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128,
  "max_position_embeddings": 8192, "num_experts": 32, "num_experts_per_tok": 8,
  "moe_intermediate_size": 768, "norm_topk_prob": true)";

constexpr std::array kPresets = {
    Preset{"tiny-llama", "llama", "Llama", "bf16", {kTiny, R"("tie_word_embeddings": true)"}},
    Preset{"tiny-qwen2", "qwen2", "Qwen2", "bf16", {kTiny}},
    Preset{"tiny-qwen3", "qwen3", "Qwen3", "bf16", {kTiny}},
    Preset{"tiny-moe",
           "qwen3_moe",
           "Qwen3Moe",
           "bf16",
           {kTiny, R"("num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 112)"}},
    Preset{"tiny-granitemoe",
           "granitemoe",
           "GraniteMoe",
           "bf16",
           {kTiny,
            R"("num_local_experts": 7, "num_experts_per_tok": 3, "attention_multiplier": 0.2)"}},
    Preset{"tiny-minimax", "minimax_m2", "MiniMaxM2", "fp8", {kTinyPacked, kMinimax}},
    Preset{"tiny-deepseek-v3", "deepseek_v3", "DeepseekV3", "fp8", {kTinyPacked, kV3}},
    Preset{"tiny-deepseek-v4",
           "deepseek_v4",
           "DeepseekV4",
           "mxfp4-128",
           {kTinyPacked, kTinySparse, kV4}},
    Preset{"tiny-deepseek-v41",
           "deepseek_v41",
           "DeepseekV41",
           "mxfp4",
           {kTinyPacked, kTinySparse, kV41}},
    Preset{"tiny-dspark",
           "deepseek_v41",
           "DeepseekV41",
           "mxfp4",
           {kTinyPacked, kTinySparse, kV41, kDspark}},
    Preset{
        "deepseek-v41-slice", "deepseek_v41", "DeepseekV41", "mxfp4", {kTinySparse, kV41, kSlice}},
    Preset{"tiny-deepseek-v3-mtp", "deepseek_v3", "DeepseekV3", "fp8", {kTinyPacked, kV3, kMtp}},
    Preset{"tiny-deepseek-v32", "deepseek_v32", "DeepseekV32", "fp8", {kTinyPacked, kV3, kDsa}},
    Preset{"tiny-deepseek-v4-mtp",
           "deepseek_v4",
           "DeepseekV4",
           "mxfp4-128",
           {kTinyPacked, kTinySparse, kV4, kMtp}},
    Preset{"tiny-glm", "glm_moe_dsa", "GlmMoeDsa", "fp8", {kTinyPacked, kV3, kDsa, kGlm}},
    Preset{"tiny-glm-flash",
           "glm5_next",
           "Glm5Next",
           "nvfp4-experts",
           {kTinyPacked, kV3, kDsa, kGlmFlash}},
    Preset{"glm-flash-slice", "glm5_next", "Glm5Next", "nvfp4", {kV3, kGlmFlash, kGlmSlice}},
    Preset{"tiny-qwen35", "qwen3_5", "Qwen3_5", "bf16", {kTinyPacked, kQwen35}},
    Preset{"tiny-qwen35-moe", "qwen3_5_moe", "Qwen3_5Moe", "fp8", {kTinyPacked, kQwen35}},
    Preset{"tiny-qwen4", "qwen4_exp", "Qwen4Exp", "nvfp4-experts", {kTinyPacked, kQwen35, kQwen4}},
    Preset{"tiny-kimi-k3", "kimi_k3", "KimiK3", "bf16", {kTinyPacked, kV3, kKimi}},
    Preset{"bench-moe", "qwen3_moe", "Qwen3Moe", "mxfp4-all", {kBench}},
    Preset{"bench-moe-bf16", "qwen3_moe", "Qwen3Moe", "bf16", {kBench}},
};

// The plainest first.
std::vector<SynthFormat> NamedSynthFormats() {
  std::vector<SynthFormat> all;
  for (const CheckpointFormat* format : CheckpointFormats())
    all.insert(all.begin(), format->synth.begin(), format->synth.end());
  return all;
}

Json Join(Json object, const Members& pieces) {
  for (const std::string_view members : pieces) {
    object.update(Json::parse(fmt::format("{{{}}}", members)));
  }
  return object;
}

template <class Named>
std::string NamesOf(const Named& all) {
  std::string names;
  for (const auto& each : all) names += fmt::format("{}{}", names.empty() ? "" : ", ", each.name);
  return names;
}

Json QuantizationOf(std::string_view format) {
  for (const SynthFormat& known : NamedSynthFormats()) {
    if (known.name == format) return Join(Json::object(), known.members);
  }
  for (const std::string_view codebook : {"3inst", "mcg", "mul1"}) {
    for (const double bits : {1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 5.0, 6.0, 7.0, 8.0}) {
      if (format != fmt::format("exl3-{}-{}", codebook, bits)) continue;
      return {{"quant_method", "exl3"}, {"bits", bits}, {"codebook", codebook}};
    }
  }
  throw InputError("There is no format '{}'. Use one of: {}.", format, SynthFormats());
}

}  // namespace

std::string SynthPresets() { return NamesOf(kPresets); }

std::string SynthFormats() { return NamesOf(NamedSynthFormats()) + ", exl3-{3inst,mcg,mul1}-BITS"; }

SynthModel SynthPreset(std::string_view preset, std::string_view format) {
  for (const Preset& known : kPresets) {
    if (known.name != preset) continue;
    const Json names = {{"model_type", known.model_type},
                        {"architectures", {fmt::format("{}ForCausalLM", known.architecture)}}};
    Json config = Join(Join(names, {kCommon}), known.members);
    Json quantization = QuantizationOf(format.empty() ? known.format : format);
    if (format.empty()) quantization.update(config.value("quantization_config", Json::object()));
    config.erase("quantization_config");
    if (!quantization.empty()) config["quantization_config"] = quantization;
    return {config.dump(2) + "\n", format == "mxfp4-csf"};
  }
  throw InputError("There is no preset '{}'. Use one of: {}.", preset, SynthPresets());
}

SynthModel WholeDeepseekV41() {
  return {Join(Json::parse(SynthPreset("deepseek-v41-slice").config_json), {kWhole}).dump(2)};
}

}  // namespace ringlet::model
