#include <gtest/gtest.h>

#include "model/checkpoint/checkpoint.h"
#include "model/engine_parts.h"
#include "model/footprint.h"
#include "model/work.h"

namespace ringlet::model {
namespace {

// The expected sizes are those of the published files.
class PublishedConfig : public testing::Test {
 protected:
  void SetUp() override {
    if (!exists(folder)) GTEST_SKIP() << folder << " is absent.";
  }

  template <class Counts>
  static int64_t BytesOf(const ModelDescription& model, const Counts& counts) {
    int64_t bytes = 0;
    for (const TensorSpec& tensor : model.tensors)
      bytes += counts(tensor) ? tensor.stored_bytes() : 0;
    return bytes;
  }
  static bool Any(const TensorSpec&) { return true; }
  static bool Resident(const TensorSpec& tensor) { return tensor.holding != Holding::kOnDisk; }
  static bool Routed(const TensorSpec& tensor) {
    return tensor.precision == Precision::kRoutedExpert;
  }

  // For each token, and for each sequence whatever its length.
  static std::pair<double, int64_t> CacheOf(const ModelDescription& model) {
    int64_t page = 0;
    int64_t sequence = 0;
    Shard whole;
    for (const Layer& layer : model.layers) {
      whole.layers.push_back({{0, layer.attention.heads}, {0, layer.attention.kv_heads}});
      whole.layers.back().experts.resize(layer.experts.experts_in_all());
    }
    for (const EnginePart& part :
         PartsOf({model, whole, {.trained_cache = true}, kernels::kCpuLayout})) {
      if (part.kind != PartKind::kAttention) continue;
      for (const Buffer& buffer : part.buffers) {
        if (buffer.scope == Buffer::Scope::kPage) page += buffer.bytes;
        if (buffer.scope == Buffer::Scope::kSlot) sequence += buffer.bytes;
      }
    }
    return {static_cast<double>(page) / kPageTokens, sequence};
  }

  const std::filesystem::path folder = "../shared/configs";
};

TEST_F(PublishedConfig, Minimax) {
  const ModelDescription model = DescribeFolder(folder / "MiniMax-M2.5");
  EXPECT_EQ(BytesOf(model, Resident), 230'121'630'720);
  EXPECT_EQ(BytesOf(model, Routed), 224'735'330'304);
  EXPECT_EQ(CacheOf(model).first, 253'952);
  EXPECT_EQ(model.rotary.channels(), 64);
}

TEST_F(PublishedConfig, DeepseekV3) {
  const ModelDescription model = DescribeFolder(folder / "DeepSeek-V3");
  EXPECT_NEAR(BytesOf(model, Resident), 673.2e9, 0.05e9);
  EXPECT_EQ(BytesOf(model, Routed), int64_t{44'050'944} * 256 * 58);
  EXPECT_EQ(CacheOf(model).first, 70'272);
  EXPECT_FLOAT_EQ(model.layers[0].attention.scale, 0.13523378F);
}

TEST_F(PublishedConfig, DeepseekV4) {
  const ModelDescription model = DescribeFolder(folder / "DeepSeek-V4-Flash");
  EXPECT_EQ(BytesOf(model, Resident), 156'015'698'140);
  EXPECT_EQ(BytesOf(model, Routed), 147'169'738'752);
  // An entry of 128 tokens has room in both of their pages.
  EXPECT_EQ(CacheOf(model).first, 21 * (583 + 68) / 4.0 + 20 * 583 / 64.0);
}

TEST_F(PublishedConfig, DeepseekV41) {
  const ModelDescription model = DescribeFolder(folder / "DeepSeek-V4.1-Flash");
  constexpr int64_t kImageRouterBiases = 40 * 384 * 4;  // Text never reads them.
  EXPECT_EQ(BytesOf(model, Resident) + kImageRouterBiases, 298'624'579'008);
  EXPECT_EQ(BytesOf(model, Routed), 288'777'830'400);
  EXPECT_EQ(DiskBytesOf(model), 202'758'032'400);
  EXPECT_EQ(CacheOf(model),
            std::pair(890.0, 40 * WindowRows(128) * 528 + 3 * WindowRows(2) * 4096));
}

TEST_F(PublishedConfig, Glm) {
  const ModelDescription model = DescribeFolder(folder / "GLM-5.3", /*with_drafter=*/true);
  // A head's keys are one and a half blocks, so 32 rows of scales in each layer count twice.
  constexpr int64_t kSharedScales = 79 * 32 * 4 * 4;
  EXPECT_EQ(BytesOf(model, Any) - kSharedScales, 755'617'140'416);
  EXPECT_EQ(CacheOf(DescribeFolder(folder / "GLM-5.3")).first, 95'232);
}

TEST_F(PublishedConfig, GlmFlash) {
  const ModelDescription model = DescribeFolder(folder / "GLM-5.3-Flash", /*with_drafter=*/true);
  constexpr int64_t kVisionTower = 1'127'254'016;  // As transformers builds it.
  EXPECT_EQ(BytesOf(model, Any) + kVisionTower, 328'326'771'576);
  EXPECT_EQ(CacheOf(DescribeFolder(folder / "GLM-5.3-Flash")).first, 11'968);
}

TEST_F(PublishedConfig, QwenFlashNext) {
  const ModelDescription model =
      DescribeFolder(folder / "Qwen3.8-Flash-Next", /*with_drafter=*/true);
  constexpr int64_t kVisionTower = 897'862'112;
  EXPECT_EQ(BytesOf(model, Any) + kVisionTower, 359'999'963'128);
  EXPECT_EQ(CacheOf(DescribeFolder(folder / "Qwen3.8-Flash-Next")).first, 25'344);
}

TEST_F(PublishedConfig, KimiK3) {
  const ModelDescription model = DescribeFolder(folder / "Kimi-K3");
  // Its 27 layers, its patches, positions and last norm, and its projector.
  constexpr int64_t kVisionTower =
      2 * (27 * (4 * 1536 + 2 * 4096 + 2) * 1024 + (3 * 14 * 14 + 64 * 64 + 1) * 1024 +
           4096 * (4096 + 7168) + 7168);
  constexpr int64_t kPaddingOfRates = 69 * (128 - 96) * 4;
  EXPECT_EQ(BytesOf(model, Any) + kPaddingOfRates + kVisionTower, 1'560'860'324'864);
  EXPECT_EQ(CacheOf(model).first, 27'648);
}

TEST_F(PublishedConfig, Qwen3Moe) {
  const ModelDescription model = DescribeFolder(folder / "Qwen3-30B-A3B");
  int64_t parameters = 0;
  for (const TensorSpec& tensor : model.tensors) parameters += tensor.rows * tensor.cols;
  EXPECT_NEAR(parameters, 30.5e9, 0.05e9);
  // The published count of active parameters includes the embedding.
  EXPECT_NEAR(WorkOf(model).decode_bytes_per_token / 2.0 + model.vocabulary * model.hidden, 3.3e9,
              0.1e9);
}

}  // namespace
}  // namespace ringlet::model
