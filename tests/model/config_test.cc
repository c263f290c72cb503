#include <set>
#include <string>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "model/checkpoint/checkpoint.h"
#include "model/generation_defaults.h"
#include "model/synth/synth.h"
#include "tests/support/errors.h"

namespace ringlet::model {
namespace {

using Json = nlohmann::json;
using testing::ElementsAre;

ModelDescription DescribeText(const std::string& text) {
  return Describe(Config::Parse(text, "config.json"));
}

// A null in `patch` removes the key.
ModelDescription DescribeWith(const std::string& patch, const char* preset = "tiny-moe") {
  Json config = Json::parse(SynthPreset(preset).config_json);
  config.merge_patch(Json::parse(patch));
  return DescribeText(config.dump());
}

TEST(Config, EverySpellingOfTheRotationGivesTheSameOne) {
  const Rotary wanted =
      DescribeWith(R"({"rope_scaling": {"rope_type": "yarn", "factor": 4}})").rotary;
  EXPECT_NE(wanted.frequencies, DescribeWith("{}").rotary.frequencies);
  for (const char* patch : {R"({"rope_scaling": {"type": "yarn", "factor": 4.0}})",
                            R"({"rope_theta": null, "rope_parameters":
                                {"rope_type": "yarn", "factor": 4, "rope_theta": 1e6}})",
                            R"({"rope_theta": null, "rope_scaling": {"type": "yarn", "factor": 4},
                                "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}})"}) {
    const Rotary rotary = DescribeWith(patch).rotary;
    EXPECT_EQ(rotary.frequencies, wanted.frequencies) << patch;
    EXPECT_EQ(rotary.scale, wanted.scale) << patch;
  }
}

TEST(Config, YarnStretchesTheContextAndNeverShortensIt) {
  const auto context = [](const char* type, int trained) {
    return DescribeWith(fmt::format(R"({{"rope_scaling": {{"type": "{}", "factor": 4,
                                        "original_max_position_embeddings": {}}}}})",
                                    type, trained))
        .max_positions;
  };
  EXPECT_EQ(context("yarn", 3000), 12000);
  EXPECT_EQ(context("yarn", 100), 4096);
  EXPECT_EQ(context("linear", 3000), 4096);
}

TEST(Config, EitherKeyAnnouncesTheFormat) {
  EXPECT_EQ(DescribeWith(R"({"torch_dtype": "float16"})").tensors[0].format.dtype, DType::kF16);
  EXPECT_EQ(DescribeWith(R"({"dtype": "float32"})").tensors[0].format.dtype, DType::kF32);
}

TEST(Config, ReadsNestedDimensionsAndWhatPythonWrites) {
  const ModelDescription model = DescribeText(
      R"({"model_type": "qwen3_moe", "hidden_size": null, "limit": [-Infinity, NaN], "note": "NaN",
          "vision_config": {"hidden_size": 1152}, "num_nextn_predict_layers": 1, "text_config": )" +
      SynthPreset("tiny-moe").config_json + "}");
  EXPECT_EQ(model.hidden, 72);
  EXPECT_EQ(model.tensors.size(), DescribeWith("{}").tensors.size());
  EXPECT_EQ(DescribeWith(R"({"hidden_size": 96.0})").hidden, 96);
}

TEST(Config, SomeLayersOfAnMoeMayBeDense) {
  std::vector<int64_t> channels;
  const ModelDescription model =
      DescribeWith(R"({"num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3]})");
  channels.reserve(model.layers.size());
  for (const Layer& layer : model.layers) channels.push_back(layer.experts.channels);
  EXPECT_THAT(channels, ElementsAre(176, 112, 176, 176));
}

TEST(Config, AMissingDimensionIsRefusedByName) {
  for (const char* key :
       {"model_type", "hidden_size", "num_hidden_layers", "vocab_size", "num_attention_heads",
        "max_position_embeddings", "num_experts", "num_experts_per_tok", "moe_intermediate_size"}) {
    EXPECT_THAT([&] { DescribeWith(fmt::format(R"({{"{}": null}})", key)); },
                FailsWith(fmt::format("config.json: {} is missing", key)));
  }
  EXPECT_THAT([] { DescribeWith(R"({"head_dim": null})", "tiny-qwen3"); },
              FailsWith("head_dim is missing"));
}

TEST(Config, AnUnusableValueIsRefusedByName) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"({"model_type": "mamba"})", "glm5_next, glm_moe_dsa, granitemoe, kimi_k3, llama"},
      {R"({"hidden_size": "72"})", R"(hidden_size is "72")"},
      {R"({"hidden_size": 72.5})", "hidden_size is 72.5"},
      {R"({"vocab_size": 0})", "vocab_size is 0"},
      {R"({"num_hidden_layers": 1e18})", "num_hidden_layers is 1e+18"},
      {R"({"num_key_value_heads": 2})", "does not divide"},
      {R"({"head_dim": 7})", "head_dim comes to 7"},
      {R"({"num_experts_per_tok": 8})", "from 1 to 7"},
      {R"({"rms_norm_eps": -1})", "rms_norm_eps is -1"},
      {R"({"tie_word_embeddings": "false"})", "true or false"},
      {R"({"hidden_act": "gelu"})", "hidden_act asks for 'gelu'"},
      {R"({"use_sliding_window": true})", "use_sliding_window"},
      {R"({"layer_types": ["full_attention", "sliding_attention"]})", "'sliding_attention'"},
      {R"({"rope_scaling": {"type": "longrope"}})", "'longrope'"},
      {R"({"rope_scaling": {"type": "yarn"}})", "rope_scaling.factor is missing"},
      {R"({"quantization_config": {"quant_method": "exl3"}})", "bits is missing"},
      {R"({"quantization": {"bits": 4, "group_size": 64}})", "MLX"},
      {R"({"compression_config": {"quant_method": "compressed-tensors", "format": "pack-quantized"}})",
       "'pack-quantized'"},
      {R"({"quantization_config": {"quant_method": "fp8", "moe_quant_algo": "NVFP4_NZ5"}})",
       "'NVFP4_NZ5'"},
      {R"({"quantization_config": {"quant_method": "fp8", "expert_dtype": "int4"}})", "'int4'"},
      {R"({"quantization_config": {"quant_method": "fp8", "quant_algo": "MIXED_PRECISION",
           "quantized_layers": {"experts": {"quant_algo": "NVFP4_AWQ"}}}})",
       "quantized_layers.experts.quant_algo is 'NVFP4_AWQ'"},
      {R"({"quantization_config": {"quant_method": "compressed-tensors", "format": "float-quantized",
           "config_groups": {"a": {"weights": {"type": "int", "num_bits": 4}}}}})",
       "format is"},
      {R"({"quantization_config": {"quant_method": "fp8", "ignored_layers": ["re:("]}})",
       "not a regular expression"},
      {R"({"quantization_config": {"quant_method": "awq", "bits": 4, "version": "GEMV"}})",
       "'gemv'"},
      {R"({"quantization_config": {"quant_method": "gptq", "bits": 8}})", "bits is not 4"},
      {R"({"quantization_config": {"quant_method": "gptq", "bits": 4, "format": "gptq_v2"}})",
       "'gptq_v2'"},
      {R"({"quantization_config": {"bits": 4, "group_size": 128, "desc_act": true}})",
       "desc_act puts"},
      {R"({"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 96}})",
       "group_size should"},
      {R"({"quantization_config": {"quant_method": "auto-round", "bits": 4,
           "extra_config": {"a": {"bits": 16}, "b": {"bits": 8}}}})",
       "extra_config.b.bits is not 4"},
      {R"({"quantization_config": {"quant_method": "fp8", "moe_quant_algo": "NVFP4_NZ5",
           "quantized_layers": {"experts": {"quant_algo": "NVFP4"}}}})",
       "'NVFP4_NZ5'"},
      {R"({"quantization_config": {"quant_method": "bitsandbytes"}})",
       "quantization_config.quant_method is 'bitsandbytes'"}};
  for (const auto& row : cases) {
    EXPECT_THAT([&] { DescribeWith(row.first); }, FailsWith("config.json: ", row.second));
  }
}

// Each of these would otherwise load, and give fluent text.
TEST(Config, ADeepseekKeyThatIsMissingOrAtOddsIsRefusedByName) {
  for (const char* key :
       {"candidate_source_layer_id", "engram_layer_ids", "rms_norm_eps", "swiglu_limit",
        "compress_ratios", "compress_rope_theta", "kv_source_layer_ids", "hc_mult",
        "n_routed_experts", "n_shared_experts", "routed_scaling_factor"}) {
    EXPECT_THAT([&] { DescribeWith(fmt::format(R"({{"{}": null}})", key), "tiny-deepseek-v41"); },
                FailsWith(fmt::format("config.json: {} ", key)));
  }
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"({"candidate_source_layer_id": 2})", "is not in index_source_layer_ids"},
      {R"({"compress_ratios": [0, 2, 1, 1, 1]})", "gives layer 2 no source"},
      {R"({"engram_layer_ids": [3, 1]})", "in order"},
      {R"({"engram_num_embeddings": [660, 865]})", "should be [660, 864]"},
      {R"({"o_groups": 4})", "does not divide"},
      {R"({"scoring_func": "softmax"})", "asks for 'softmax'"},
      {R"({"quantization_config": {"weight_block_size": [48, 48]}})", "powers of two"}};
  for (const auto& row : cases) {
    EXPECT_THAT([&] { DescribeWith(row.first, "tiny-deepseek-v41"); }, FailsWith(row.second));
  }
}

TEST(Config, AnExl3PackThatNamesItsSourceLeavesAllButTheExpertsAsTheyWere) {
  const auto encodings = [](const char* original) {
    std::set<quant::Encoding> found;
    const std::string patch =
        fmt::format(R"({{"quantization_config": {{"quant_method": "exl3", "bits": 3}},
        "original_quantization_config": {{"quant_method": "{}", "weight_block_size": [32, 32]}}}})",
                    original);
    for (const TensorSpec& tensor : DescribeWith(patch, "tiny-minimax").tensors) {
      if (tensor.precision == Precision::kLinear) found.insert(tensor.format.encoding);
    }
    return found;
  };
  EXPECT_THAT(encodings("fp8"), ElementsAre(quant::Encoding::kFp8));
  EXPECT_THAT(encodings("exl3"), ElementsAre(quant::Encoding::kExl3));
}

TEST(Config, CompressedTensorsGivesItsBlockAndPatternsOfModulesThatStayPlain) {
  const ModelDescription model = DescribeWith(R"({"quantization_config": {
      "quant_method": "compressed-tensors", "format": "naive-quantized",
      "ignore": ["model.layers.1.*_attn"], "config_groups": {"any name": {"weights": {
        "type": "float", "num_bits": 8, "strategy": "block", "block_structure": [16, 64]}}}}})");
  std::vector<int32_t> blocks;
  for (const TensorSpec& tensor : model.tensors) {
    if (tensor.role == Role::kQuery) blocks.push_back(tensor.format.block_cols);
  }
  EXPECT_THAT(blocks, ElementsAre(64, 1, 64));
}

std::vector<quant::WeightFormat> FormatsOf(const ModelDescription& model, Role role) {
  std::vector<quant::WeightFormat> formats;
  for (const TensorSpec& tensor : model.tensors) {
    if (tensor.role == role && tensor.index == 0) formats.push_back(tensor.format);
  }
  return formats;
}

MATCHER_P(Encoded, encoding, "") { return arg.encoding == encoding; }

TEST(Config, AnExpressionNamesModulesFromTheirStart) {
  const ModelDescription model = DescribeWith(R"({"quantization_config": {
      "quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized",
      "ignore": ["re:.*\\.2\\.self_attn\\.(q|k)_proj$", "re:layers.0"]}})");
  EXPECT_THAT(FormatsOf(model, Role::kQuery),
              ElementsAre(Encoded(quant::Encoding::kMxfp4), Encoded(quant::Encoding::kMxfp4),
                          Encoded(quant::WeightFormat().encoding)));
}

TEST(Config, AnAverageWidthIsSharedOutAmongTheLayers) {
  const auto half_bits = [](const char* width) {
    std::vector<int32_t> found;
    for (const TensorSpec& tensor :
         DescribeWith(
             fmt::format(R"({{"quantization_config": {{"quant_method": "exl3", {}}}}})", width))
             .tensors) {
      if (tensor.precision != Precision::kRoutedExpert) continue;
      found.resize(tensor.layer + 1);
      found.back() = tensor.format.half_bits;
    }
    return found;
  };
  EXPECT_THAT(half_bits(R"("avg_bits": 2.6)"), ElementsAre(6, 6, 4));
  EXPECT_THAT(half_bits(R"("bits": 4.3)"), ElementsAre(10, 8, 8));
  EXPECT_THAT(half_bits(R"("bits": 2.5)"), ElementsAre(5, 5, 5));
}

TEST(Config, AQuantizationMayBeAnnouncedInAFileOfItsOwn) {
  const auto described = [](const char* file, const char* content) {
    const ScratchFolder folder;
    WriteFile(folder.path() / "config.json", SynthPreset("tiny-moe").config_json);
    WriteFile(folder.path() / file, content);
    return FormatsOf(DescribeFolder(folder.path()), Role::kQuery);
  };
  const auto plain = Encoded(quant::WeightFormat().encoding);
  const auto fp8 = Encoded(quant::Encoding::kTensorFp8);
  EXPECT_THAT(described("hf_quant_config.json", R"({"quantization": {"quant_algo": "FP8",
                        "exclude_modules": ["model.layers.1.self_attn*"]}})"),
              ElementsAre(fp8, plain, fp8));
  EXPECT_THAT(described("hf_quant_config.json",
                        R"({"quantization": {"quant_algo": null, "kv_cache_quant_algo": "FP8"}})"),
              ElementsAre(plain, plain, plain));
  EXPECT_THAT(
      [&] { described("hf_quant_config.json", R"({"quantization": {"quant_algo": "W4A8_AWQ"}})"); },
      FailsWith("hf_quant_config.json: quantization.quant_algo is 'W4A8_AWQ'"));
  const auto int4 = Encoded(quant::Encoding::kInt4);
  EXPECT_THAT(described("quantize_config.json", R"({"bits": 4, "group_size": 128, "desc_act": false,
                        "dynamic": {"-:.*2.self_attn.*": {}}})"),
              ElementsAre(int4, int4, plain));
  EXPECT_THAT(
      described("quant_config.json", R"({"w_bit": 4, "q_group_size": 128, "version": "GEMM"})"),
      ElementsAre(int4, int4, int4));
}

TEST(Config, AFileBesideTheConfigMayNameAVariantThatIsRefused) {
  const ScratchFolder folder;
  WriteFile(folder.path() / "config.json", SynthPreset("tiny-moe", "gptq").config_json);
  WriteFile(folder.path() / "quantize_config.json",
            R"({"bits": 4, "desc_act": false, "checkpoint_format": "gptq_v2"})");
  EXPECT_THAT([&] { DescribeFolder(folder.path()); }, FailsWith("'gptq_v2'"));
}

TEST(Config, ModulesMayHaveFormatsOfTheirOwn) {
  const auto nvfp4 = Encoded(quant::Encoding::kNvfp4);
  const auto fp8 = Encoded(quant::Encoding::kTensorFp8);
  const ModelDescription modelopt = DescribeWith(R"({"quantization_config": {
      "quant_method": "modelopt", "quant_algo": "MIXED_PRECISION", "quantized_layers": {
        "model.layers.0.self_attn.q_proj": {"quant_algo": "FP8"},
        "model.layers.2.self_attn": {"quant_algo": "NVFP4"}}}})");
  EXPECT_THAT(FormatsOf(modelopt, Role::kQuery),
              ElementsAre(fp8, Encoded(quant::Encoding::kPlain), nvfp4));
  const ModelDescription library = DescribeWith(R"({"quantization_config": {
      "quant_method": "compressed-tensors", "format": "mixed-precision", "config_groups": {
        "a": {"targets": ["Linear"], "format": "nvfp4-pack-quantized", "weights": {}},
        "b": {"targets": ["re:.*1.self_attn"], "format": "float-quantized",
              "weights": {"type": "float", "num_bits": 8, "strategy": "tensor"}}}}})");
  EXPECT_THAT(FormatsOf(library, Role::kQuery), ElementsAre(nvfp4, fp8, nvfp4));
}

TEST(Config, WhatIsNotAJsonObjectIsRefused) {
  EXPECT_THAT([] { DescribeText(R"({"a": 1,})"); }, FailsWith("not valid JSON"));
  EXPECT_THAT([] { DescribeText("[]"); }, FailsWith("holds array"));
  EXPECT_THAT([] { DescribeText(std::string(100'000, '[')); }, FailsWith("nests deeper"));
  EXPECT_THAT([] { DescribeText({"\xFF\xFE{\0}\0", 6}); }, FailsWith("UTF-16"));
}

TEST(GenerationDefaults, TheirOwnFileOverridesTheConfig) {
  const ScratchFolder folder;
  const auto read = [&] { return ReadGenerationDefaults(folder.path()); };
  WriteFile(folder.path() / "config.json", R"({"eos_token_id": 2})");
  EXPECT_THAT(read().stop_tokens, ElementsAre(2));
  EXPECT_EQ(read().sampling, Sampling{});

  const std::filesystem::path file = folder.path() / "generation_config.json";
  WriteFile(file, R"({"eos_token_id": [5, 7], "temperature": 0.5, "top_k": 20, "top_p": null})");
  EXPECT_THAT(read().stop_tokens, ElementsAre(5, 7));
  EXPECT_EQ(read().sampling, (Sampling{.temperature = 0.5, .top_k = 20}));

  WriteFile(file, R"({"top_p": 1.5})");
  EXPECT_THAT(read, FailsWith("generation_config.json", "top_p is 1.5"));
}

TEST(Synth, TheBenchmarkPresetKeepsItsShape) {
  const ModelDescription model = DescribeWith("{}", "bench-moe-bf16");
  const auto& [attention, experts] = model.layers.front();
  EXPECT_EQ(model.family, "qwen3_moe");
  EXPECT_THAT((std::vector{model.hidden, std::ssize(model.layers), model.vocabulary}),
              ElementsAre(2048, 8, 32000));
  EXPECT_THAT((std::vector{attention.heads, attention.kv_heads, attention.head_dim}),
              ElementsAre(32, 4, 128));
  EXPECT_THAT((std::vector{experts.experts, experts.channels, experts.router.top_k}),
              ElementsAre(32, 768, 8));
  EXPECT_EQ(model.tensors.front().format, quant::WeightFormat{DType::kBf16});
  for (const TensorSpec& tensor : DescribeWith("{}", "bench-moe").tensors) {
    if (tensor.flat()) continue;
    const bool expert = tensor.split.axis == Split::Axis::kChannels;
    ASSERT_EQ(tensor.format.encoding, expert ? quant::Encoding::kMxfp4 : quant::Encoding::kFp8);
  }
}

}  // namespace
}  // namespace ringlet::model
