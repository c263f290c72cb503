// Every format, from the file to the logits.
#include <fcntl.h>
#include <unistd.h>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "core/os/page_cache.h"
#include "tests/model/checkpoint/tensor_file.h"
#include "tests/support/errors.h"
#include "tests/worker/tiny_model.h"

namespace ringlet::worker {
namespace {

namespace fs = std::filesystem;

// Read in pieces, as a worker would, and laid into a matrix of the tensor's whole size.
void UnpackInto(const model::Checkpoint& checkpoint, size_t index, const Region& region,
                std::vector<float>& whole) {
  if (region.rows == 0 || region.cols == 0) return;
  model::PartReader reader = checkpoint.NewReader();
  const int64_t pitch = checkpoint.model().tensors[index].cols;
  for (const Region& piece : checkpoint.stored(index).PiecesOf(region)) {
    const std::vector<float> values = quant::Unpack(checkpoint.stored(index).Read(piece, reader));
    for (int64_t r = 0; r < piece.rows; ++r) {
      std::copy_n(&values[r * piece.cols], piece.cols,
                  &whole[(piece.first_row + r) * pitch + piece.first_col]);
    }
  }
}

std::vector<float> Whole(const model::Checkpoint& checkpoint, size_t index) {
  const model::TensorSpec& tensor = checkpoint.model().tensors[index];
  std::vector<float> values(tensor.rows * tensor.cols);
  UnpackInto(checkpoint, index, {0, tensor.rows, 0, tensor.cols}, values);
  return values;
}

// The same model in F32.
model::Checkpoint Dequantize(const model::Checkpoint& packed, const std::string& config,
                             const fs::path& folder) {
  model::Tensors tensors;
  for (size_t i = 0; i < packed.model().tensors.size(); ++i) {
    const model::TensorSpec& spec = packed.model().tensors[i];
    const model::Spelling& spelling = spec.spellings.front();
    model::Tensor& tensor = tensors[spelling.name];
    tensor.stored = {"F32", spelling.shape};
    const std::vector<float> values = Whole(packed, i);
    for (int64_t j = 0; j < std::ssize(values); ++j) {  // Parts of one tensor come in its order.
      const float value = values[spec.transposed ? j % spec.rows * spec.cols + j / spec.rows : j];
      tensor.data.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }
  model::Save(folder / "model.safetensors", tensors);
  WriteFile(folder / "config.json", config);
  return model::Checkpoint(folder);
}

class FormatTest : public testing::TestWithParam<std::pair<const char*, const char*>> {
 protected:
  const model::SynthModel synth = model::SynthPreset(GetParam().first, GetParam().second);
  const TinyModel model{synth};
};

INSTANTIATE_TEST_SUITE_P(
    Formats, FormatTest,
    testing::Values(
        std::pair{"tiny-minimax", "fp8"}, std::pair{"tiny-moe", "fp8-e8m0"},
        std::pair{"tiny-granitemoe", "fp8-32"}, std::pair{"tiny-deepseek-v3", "fp8-32-e8m0"},
        std::pair{"tiny-deepseek-v41", "mxfp4"}, std::pair{"tiny-deepseek-v41", "mxfp4-csf"},
        std::pair{"tiny-deepseek-v3", "mxfp4-all"}, std::pair{"tiny-minimax", "mxfp4-ct"},
        std::pair{"tiny-deepseek-v41", "exl3"}, std::pair{"tiny-moe", "exl3-mcg-2"},
        std::pair{"tiny-llama", "exl3-3inst-8"}, std::pair{"tiny-qwen2", "exl3-mul1-2.5"},
        std::pair{"tiny-granitemoe", "fp8-channel"}, std::pair{"tiny-deepseek-v3", "fp8-channel"},
        std::pair{"tiny-granitemoe", "fp8-tensor"}, std::pair{"tiny-deepseek-v3", "fp8-tensor"},
        std::pair{"tiny-minimax", "nvfp4"}, std::pair{"tiny-deepseek-v3", "nvfp4-ct"},
        std::pair{"tiny-deepseek-v41", "nvfp4-experts"}, std::pair{"tiny-minimax", "nvfp4-mixed"},
        std::pair{"tiny-deepseek-v3", "mxfp8"}, std::pair{"tiny-deepseek-v3", "int4"},
        std::pair{"tiny-moe", "int4-channel"}, std::pair{"tiny-minimax", "gptq"},
        std::pair{"tiny-moe", "awq"}));

TEST_P(FormatTest, TheShardsPutTogetherAreTheWhole) {
  const model::Checkpoint& checkpoint = model.checkpoint();
  EXPECT_THAT(checkpoint.unused_tensors(), testing::IsEmpty());
  std::vector<std::vector<model::Shard>> splits;
  for (int ranks = 1; ranks <= 8; ++ranks) splits.push_back(model.Split(ranks));
  for (size_t i = 0; i < checkpoint.model().tensors.size(); ++i) {
    const model::TensorSpec& tensor = checkpoint.model().tensors[i];
    if (tensor.layer > 1 || tensor.index > 1 || tensor.split.axis == model::Split::Axis::kNone)
      continue;
    const std::vector<float> whole = Whole(checkpoint, i);
    for (const std::vector<model::Shard>& shards : splits) {
      std::vector<float> joined(whole.size(), NAN);
      for (const model::Shard& shard : shards)
        UnpackInto(checkpoint, i, model::RegionOf(tensor, shard), joined);
      ASSERT_TRUE(joined == whole) << tensor.spellings[0].name << " on " << shards.size();
    }
  }
}

TEST_P(FormatTest, AModelAgreesWithItsWeightsDequantized) {
  const TinyModel plain([&](const fs::path& folder) {
    return Dequantize(model.checkpoint(), synth.config_json, folder);
  });
  const Tokens expected = plain.Run(MixedSteps(), plain.Split(1));
  for (const int ranks : {1, 3, 8})
    ExpectClose(model.Run(MixedSteps(), model.Split(ranks)), expected, kReordered);
}

TEST(Csf, GivesTheBitsOfPlainMxfp4InLessMemory) {
  const TinyModel plain(model::SynthPreset("tiny-deepseek-v41", "mxfp4"));
  const TinyModel compressed(model::SynthPreset("tiny-deepseek-v41", "mxfp4-csf"));
  for (const kernels::Activations activations :
       {kernels::Activations::kF32, kernels::Activations::kMayRound}) {
    const auto make = [&] { return std::make_unique<kernels::CpuBackend>(1, activations); };
    ExpectClose(compressed.Run(MixedSteps(), compressed.Split(4), make),
                plain.Run(MixedSteps(), plain.Split(4), make), 0);
  }
  EXPECT_LT(
      model::WeightBytesOf(compressed.checkpoint().model(), compressed.Split(1)[0],
                           kernels::kCpuLayout),
      model::WeightBytesOf(plain.checkpoint().model(), plain.Split(1)[0], kernels::kCpuLayout));
}

class StoredTest : public testing::Test {
 protected:
  void Synthesize(const char* format, const char* preset = "tiny-deepseek-v4") {
    fs::remove_all(folder);
    const model::SynthModel synth = model::SynthPreset(preset, format);
    model::WriteSyntheticModel(synth, 1, folder);
    weights = folder / (synth.csf_container ? "tensors" : "") / "model.safetensors";
    tensors = model::Load(weights);
  }

  void LoadShard() const {
    const model::Checkpoint checkpoint(folder);
    kernels::CpuBackend backend(1);
    ShardWeights(backend, checkpoint, coordinator::SplitModel(checkpoint.model(), {}, {{1.0}})[0],
                 transport::AbortSignal());
  }

  // Changes one tensor for the while.
  void ExpectRefused(const std::string& name, const std::function<void(model::Tensor&)>& change,
                     const std::string& saying) {
    model::Tensors changed = tensors;
    change(changed[name]);
    std::erase_if(changed, [](const auto& entry) { return entry.second.stored.dtype.empty(); });
    model::Save(weights, changed);
    EXPECT_THAT([&] { LoadShard(); }, FailsWith("model.safetensors: layers.", saying)) << name;
  }
  static std::function<void(model::Tensor&)> EndingIn(const std::string& bytes) {
    return [=](model::Tensor& t) {
      t.data.replace(t.data.size() - bytes.size(), bytes.size(), bytes);
    };
  }
  static void Transpose(model::Tensor& tensor) {
    std::swap(tensor.stored.shape[0], tensor.stored.shape[1]);
  }
  static void Remove(model::Tensor& tensor) { tensor = {}; }

  const std::string expert = "layers.3.ffn.experts.6.w2";
  ScratchFolder scratch;
  fs::path folder = scratch.path() / "model";
  fs::path weights;
  model::Tensors tensors;
};

TEST_F(StoredTest, DamagedFp8IsRefusedByFileAndTensor) {
  Synthesize("fp8");
  ExpectRefused(expert + ".weight", EndingIn("\xFF"), "w2.weight has a value that is not a number");
  ExpectRefused(
      expert + ".weight", [](model::Tensor& t) { t.stored.dtype = "F8_E4M3FNUZ"; },
      "stored as F8_E4M3FNUZ");
  ExpectRefused(expert + ".weight_scale_inv", EndingIn("\xC0\x7F"),
                "_inv has a scale that is not finite");
  ExpectRefused(expert + ".weight_scale_inv", Transpose,
                "has shape [3, 2], but config.json implies [2, 3]");
  ExpectRefused(expert + ".weight_scale_inv", Remove,
                "cannot be read without " + expert + ".weight_scale_inv");
}

TEST_F(StoredTest, DamagedMxfp4IsRefusedByFileAndTensor) {
  Synthesize("mxfp4");
  ExpectRefused(expert + ".scale", EndingIn("\xFF"), "w2.scale has a scale that is not a number");
  ExpectRefused(expert + ".weight", Transpose, "has shape [144, 160]");
  Synthesize("mxfp4-csf");
  const std::string fixed = expert + ".scale.mxfp4_csf_fixed";
  const std::string exceptions = expert + ".scale.mxfp4_csf_exceptions";
  ExpectRefused(fixed, EndingIn("\x02"), "_fixed is a scale plane that has a bit set past the end");
  ExpectRefused(
      fixed, [](model::Tensor& t) { t.data.resize(--t.stored.shape[0]); }, "has 479 bytes");
  ExpectRefused(
      exceptions, [](model::Tensor& t) { t = {{"U32", {1}}, "\xFF\xFF\x01\x78"}; },
      "exception outside");
  ExpectRefused(
      exceptions, [](model::Tensor& t) { t = {{"U32", {1}}, {"\1\0\0\xFF", 4}}; }, "not a number");
}

TEST_F(StoredTest, DamagedNvfp4IsRefusedByFileAndTensor) {
  Synthesize("nvfp4-experts");
  ExpectRefused(expert + ".weight_scale", EndingIn("\x7F"),
                "_scale has a scale that is not finite");
  ExpectRefused(expert + ".weight_scale_2", EndingIn("\x80\x7F"),
                "_2 has a scale that is not finite");
  ExpectRefused(expert + ".weight_scale_2", Remove, "weight_scale is stored as F8_E4M3");
  ExpectRefused(
      expert + ".weight_scale_2", [](model::Tensor& t) { t = {{"F32", {2}}, "12345678"}; },
      "has shape [2]");
  ExpectRefused(
      expert + ".pre_quant_scale", [](model::Tensor& t) { t = {{"F32", {}}, "1234"}; },
      "NVFP4_AWQ");
  Synthesize("nvfp4-ct");
  ExpectRefused(expert + ".weight_global_scale", EndingIn({"\0\0\0\0", 4}), "not finite");
}

TEST_F(StoredTest, DamagedOrReorderedInt4IsRefused) {
  Synthesize("int4");
  ExpectRefused(expert + ".weight_scale", EndingIn("\x80\x7F"), "has a scale that is not finite");
  ExpectRefused(
      expert + ".weight_g_idx", [](model::Tensor& t) { t = {{"I32", {}}, "1234"}; }, "actorder");
  Synthesize("int4-channel");
  ExpectRefused(expert + ".weight_zero_point", Remove, "cannot be read without");
  Synthesize("gptq");
  ExpectRefused(expert + ".qzeros", Remove, "cannot be read without " + expert + ".qzeros");
  ExpectRefused(expert + ".qweight", Transpose, "has shape [160, 36]");
  EndingIn({"\0\0\0\0", 4})(tensors.at(expert + ".g_idx"));
  model::Save(weights, tensors);
  EXPECT_THAT([&] { LoadShard(); }, FailsWith("w2.g_idx", "desc_act"));
}

TEST_F(StoredTest, GptqsZeroPointsCarryIntoTheNext) {
  Synthesize("gptq", "tiny-llama");
  const std::string module = "model.layers.0.self_attn.q_proj";
  const uint32_t stored = 0x88888880 - 0x11111111;
  std::memcpy(tensors.at(module + ".qzeros").data.data(), &stored, sizeof stored);
  model::Save(weights, tensors);
  const model::Checkpoint checkpoint(folder);
  const auto& specs = checkpoint.model().tensors;
  const auto query = std::ranges::find(specs, model::Role::kQuery, &model::TensorSpec::role);
  model::PartReader reader = checkpoint.NewReader();
  const quant::Plane zeros =
      checkpoint.stored(query - specs.begin()).Read({0, 8, 0, query->cols}, reader).extras;
  for (int row = 0; row < 8; ++row) EXPECT_EQ(zeros.At<uint8_t>(row, 0), row == 0 ? 0 : 8);
}

TEST_F(StoredTest, ModelOptsGridOfScalesHasFourDimensions) {
  Synthesize("fp8");
  const auto values = [&] {
    const model::Checkpoint checkpoint(folder);
    std::vector<std::vector<float>> all;
    for (size_t i = 0; i < checkpoint.model().tensors.size(); ++i) {
      if (checkpoint.model().tensors[i].role == model::Role::kDown)
        all.push_back(Whole(checkpoint, i));
    }
    return all;
  };
  const auto before = values();
  tensors.at(expert + ".weight_scale_inv").stored.shape = {2, 1, 3, 1};
  model::Save(weights, tensors);
  EXPECT_TRUE(values() == before);
}

TEST_F(StoredTest, DamagedExl3IsRefusedByFileAndTensor) {
  Synthesize("exl3");
  ExpectRefused(expert + ".mul1", EndingIn("x"), "mul1 does not hold its codebook's multiplier");
  ExpectRefused(
      expert + ".mcg", [](model::Tensor& t) { t = {{"I32", {}}, "1234"}; },
      "does not name one codebook");
  ExpectRefused(expert + ".svh", EndingIn("\x7C"), "svh has a scale that is not finite");
  ExpectRefused(expert + ".suh", Remove, "cannot be read without " + expert + ".suh");
  ExpectRefused(expert + ".trellis", Transpose, "has shape [16, 24, 48]");
  ExpectRefused(
      expert + ".trellis",
      [](model::Tensor& t) { t = {{"I16", {24, 16, 72}}, std::string(55296, 'x')}; },
      "has 4.5 bits");
}

TEST_F(StoredTest, WhatWouldSilentlyChangeTheRoutingIsRefused) {
  Synthesize("bf16");
  ExpectRefused("layers.2.ffn.gate.bias", EndingIn("\xC0\xFF"),
                "gate.bias has a value that is not a number");
  ExpectRefused("layers.2.ffn.gate.weight", EndingIn("\x81\x7F"),
                "gate.weight has a value that is not a number");
  ExpectRefused("layers.0.ffn.gate.tid2eid", EndingIn({"\7\0\0\0\0\0\0\0", 8}),
                "an index not below 7");
}

TEST_F(StoredTest, FormatsMayBeMixedWithinALayer) {
  model::Tensors mixed;
  std::vector<quant::Encoding> expected;
  for (const auto& [format, encoding] : {std::pair{"bf16", quant::Encoding::kPlain},
                                         {"fp8-32", quant::Encoding::kFp8},
                                         {"mxfp4-ct", quant::Encoding::kMxfp4},
                                         {"mxfp4-csf", quant::Encoding::kMxfp4Csf},
                                         {"exl3", quant::Encoding::kExl3}}) {
    Synthesize(format, "tiny-minimax");
    const std::string prefix =
        fmt::format("model.layers.0.block_sparse_moe.experts.{}.", expected.size());
    const auto own = [&](const auto& entry) { return entry.first.starts_with(prefix); };
    if (expected.empty()) mixed = tensors;
    if (encoding != quant::Encoding::kExl3)
      std::erase_if(mixed, own);  // A spare weight may lie beside a trellis.
    std::ranges::copy_if(tensors, std::inserter(mixed, mixed.end()), own);
    expected.push_back(encoding);
  }
  model::Save(weights, mixed);
  const TinyModel model([&](const fs::path&) { return model::Checkpoint(folder); });
  for (const model::TensorSpec& tensor : model.checkpoint().model().tensors) {
    if (tensor.role != model::Role::kDown || tensor.layer > 0 || tensor.index > 4) continue;
    EXPECT_EQ(tensor.format.encoding, expected[tensor.index]);
  }
  const TinyModel plain([&](const fs::path& to) {
    return Dequantize(model.checkpoint(), model::SynthPreset("tiny-minimax").config_json, to);
  });
  ExpectClose(model.Run(MixedSteps(), model.Split(3)), plain.Run(MixedSteps(), plain.Split(1)),
              kReordered);
}

TEST_F(StoredTest, RowsThatLieFarApartAreReadOneByOne) {
  model::SynthModel synth = model::SynthPreset("tiny-llama");
  nlohmann::json config = nlohmann::json::parse(synth.config_json);
  config.update({{"intermediate_size", 20'000}, {"num_hidden_layers", 1}});
  const TinyModel model(model::SynthModel{config.dump()});
  const size_t down = model.checkpoint().model().tensors.size() - 1;
  model::PartReader reader = model.checkpoint().NewReader();
  const std::vector<float> part =
      quant::Unpack(model.checkpoint().stored(down).Read({0, 72, 4321, 5}, reader));
  EXPECT_EQ(reader.bytes_read(), 72 * 5 * 2);
  const std::vector<float> whole = Whole(model.checkpoint(), down);
  for (int i = 0; i < 72 * 5; ++i) ASSERT_EQ(part[i], whole[i / 5 * 20'000 + 4321 + i % 5]);
}

TEST_F(StoredTest, LoadingLeavesNothingInThePageCache) {
  Synthesize("mxfp4");
  const InputFile file(weights);
  const auto cached_pages = [&] {
    const PageCache cache(file);
    int64_t pages = 0;
    for (int64_t at = kMiB; at < file.size(); at += 4096)
      pages += cache.Has(at, 1);  // Past the header.
    return pages;
  };
  ASSERT_GT(cached_pages(), 0);
  fdatasync(file.descriptor().get());
  posix_fadvise(file.descriptor().get(), 0, 0, POSIX_FADV_DONTNEED);
  if (cached_pages() > 0) GTEST_SKIP() << "This file system keeps its files in memory.";
  LoadShard();
  EXPECT_EQ(cached_pages(), 0);
}

}  // namespace
}  // namespace ringlet::worker
