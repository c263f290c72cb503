// FP8 without blocks, against what compressed-tensors wrote: see tests/oracle/make_fp8_cases.py.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "core/os/scratch_folder.h"
#include "model/checkpoint/checkpoint.h"
#include "model/synth/synth.h"
#include "tests/model/checkpoint/tensor_file.h"
#include "tests/support/errors.h"

namespace ringlet::model {
namespace {

struct Fp8Case {
  const char* folder;
  const char* synth;
  quant::Encoding encoding;
  Shape other_scale_shape;             // As ModelOpt writes it.
  std::vector<const char*> announced;  // By other writers.
};

void PrintTo(const Fp8Case& each, std::ostream* out) { *out << each.synth; }

class Fp8Test : public testing::TestWithParam<Fp8Case> {
 protected:
  static constexpr int64_t kRows = 19;
  static constexpr int64_t kCols = 135;

  std::vector<float> Values(const Region& region, bool transposed = false) const {
    const std::filesystem::path path = scratch.path() / "layer.safetensors";
    Save(path, tensors);
    std::deque<WeightFile> files;
    const FileHeader header{"layer", ReadSafetensorsHeader(files.emplace_back(path).input())};
    Catalogue catalogue({&header, 1});
    PartReader reader(files);
    const auto matrix = (transposed ? FindTransposed : FindMatrix)(
        catalogue, {"proj.weight", {kRows, kCols}, 0, kRows, {}});
    EXPECT_EQ(matrix->format.encoding, GetParam().encoding);
    return quant::Unpack(matrix->Read(region, reader));
  }

  void ExpectValues(const Region& region, bool transposed = false) const {
    const std::vector<float> values = Values(region, transposed);
    const auto* expected = reinterpret_cast<const std::byte*>(tensors.at("expected").data.data());
    ASSERT_EQ(values.size(), region.rows * region.cols);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t row = region.first_row + i / region.cols;
      const int64_t col = region.first_col + i % region.cols;
      ASSERT_EQ(values[i], LoadElement(DType::kF32, expected,
                                       transposed ? col * kCols + row : row * kCols + col));
    }
  }

  const std::filesystem::path folder =
      std::filesystem::path(RINGLET_TEST_DATA) / "formats" / GetParam().folder;
  Tensors tensors = Load(folder / "layer.safetensors");
  ScratchFolder scratch;
};

std::vector<Fp8Case> Fp8Cases() {
  return {
      {"fp8",
       "fp8-tensor",
       quant::Encoding::kTensorFp8,
       {},
       {R"({"quant_method": "fp8", "activation_scheme": "static"})",
        R"({"quant_method": "modelopt", "quant_algo": "FP8"})"}},
      {"fp8_dynamic",
       "fp8-channel",
       quant::Encoding::kChannelFp8,
       {19},
       {R"({"quant_method": "fbgemm_fp8"})",
        R"({"quant_method": "modelopt", "quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"})"}},
  };
}

INSTANTIATE_TEST_SUITE_P(Scales, Fp8Test, testing::ValuesIn(Fp8Cases()));

TEST_P(Fp8Test, AnyRegionHasTheWritersValues) {
  for (const Shape& shape :
       {tensors.at("proj.weight_scale").stored.shape, GetParam().other_scale_shape}) {
    tensors.at("proj.weight_scale").stored.shape = shape;
    ExpectValues({0, kRows, 0, kCols});
    ExpectValues({5, 11, 129, 3});
    ExpectValues({3, 130, 7, 9}, /*transposed=*/true);
  }
}

TEST_P(Fp8Test, DamagedScalesAreRefused) {
  Tensor& scale = tensors.at("proj.weight_scale");
  const auto read = [&] { Values({0, kRows, 0, kCols}); };
  scale.data.replace(scale.data.size() - 2, 2, "\xC0\x7F");
  EXPECT_THAT(read, FailsWith("proj.weight_scale has a scale that is not finite"));
  scale = {{"F32", {2}}, "12345678"};
  EXPECT_THAT(read, FailsWith("proj.weight_scale has shape [2]"));
}

// So a plan from the config alone is that from the headers.
TEST_P(Fp8Test, EachWritersConfigAnnouncesWhatIsStored) {
  const SynthModel synth = SynthPreset("tiny-deepseek-v3", GetParam().synth);
  WriteSyntheticModel(synth, 1, scratch.path());
  const std::vector<TensorSpec> stored = Checkpoint(scratch.path()).model().tensors;
  EXPECT_EQ(stored.back().format.encoding, GetParam().encoding);

  std::vector<nlohmann::json> announcements;
  announcements.push_back(
      nlohmann::json::parse(ReadFile(folder / "config.json", kMiB)).at("quantization_config"));
  for (const char* text : GetParam().announced)
    announcements.push_back(nlohmann::json::parse(text));
  for (const nlohmann::json& announcement : announcements) {
    nlohmann::json config = nlohmann::json::parse(synth.config_json);
    config["quantization_config"] = announcement;
    const ModelDescription model = Describe(Config::Parse(config.dump(), "config.json"));
    EXPECT_TRUE(
        std::ranges::equal(model.tensors, stored, {}, &TensorSpec::format, &TensorSpec::format))
        << announcement.dump();
  }
}

TEST(CompressedTensors, WhatWouldBeMisreadIsRefused) {
  const auto describing = [](const char* patch) {
    nlohmann::json config = nlohmann::json::parse(SynthPreset("tiny-moe").config_json);
    config.merge_patch(
        nlohmann::json::parse(ReadFile(RINGLET_TEST_DATA "/formats/fp8/config.json", kMiB)));
    config["quantization_config"].merge_patch(nlohmann::json::parse(patch));
    return [text = config.dump()] { Describe(Config::Parse(text, "config.json")); };
  };
  EXPECT_THAT(describing(R"({"transform_config": {"config_groups": {"u": {"type": "hadamard"}}}})"),
              FailsWith("transform_config asks for rotations"));
  EXPECT_THAT(
      describing(
          R"({"format": "mixed-precision", "config_groups": {"group_1": {"weights": {"type": "float", "num_bits": 4}}}})"),
      FailsWith("mixed-precision"));
  // Its writer once gave the block as text. The headers then tell it.
  EXPECT_NO_THROW(describing(
      R"({"config_groups": {"group_0": {"weights": {"strategy": "block", "block_structure": "128x128"}}}})")());
}

}  // namespace
}  // namespace ringlet::model
