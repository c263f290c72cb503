#include <cmath>

#include "kernels/reference/reference_backend.h"
#include "tests/worker/exactness.h"

namespace ringlet::worker {
namespace {

constexpr int32_t kLength = 70;

class ExactTest : public testing::TestWithParam<PresetAndFormat> {
 protected:
  ExactTest() { model.engine.exact = true; }

  Tokens Run(const std::vector<model::Shard>& shards, bool busy, int threads = 1) const {
    return OutputsOfOne(
        model, shards,
        [=] {
          return std::make_unique<kernels::CpuBackend>(threads, kernels::Activations::kMayRound);
        },
        kLength, busy);
  }

  TinyModel model{model::SynthPreset(GetParam().first, GetParam().second)};
};

std::vector<PresetAndFormat> EveryFamilyAndFormat() {
  std::vector<PresetAndFormat> all = {{"tiny-minimax", "bf16"},
                                      {"tiny-minimax", "fp8-e8m0"},
                                      {"tiny-minimax", "fp8-32"},
                                      {"tiny-minimax", "mxfp4-all"},
                                      {"tiny-minimax", "mxfp4-ct"},
                                      {"tiny-minimax", "nvfp4"},
                                      {"tiny-minimax", "gptq"},
                                      {"tiny-minimax", "exl3-mcg-2.5"},
                                      {"tiny-deepseek-v3", "exl3-3inst-4"},
                                      {"tiny-minimax", "fp8-tensor"},
                                      {"tiny-deepseek-v3", "fp8-channel"},
                                      {"tiny-deepseek-v4", "exl3"},
                                      {"tiny-deepseek-v41", "mxfp4-csf"}};
  for (const char* preset : kFamilyPresets) all.emplace_back(preset, "");
  return all;
}

INSTANTIATE_TEST_SUITE_P(Models, ExactTest, testing::ValuesIn(EveryFamilyAndFormat()));

TEST_P(ExactTest, NothingButTheTokensDecidesTheBits) {
  model.engine.trained_cache = true;
  model.engine.cache_dtype = DType::kBf16;
  const Tokens expected = Run(model.Split(1), /*busy=*/false);
  ASSERT_EQ(expected.size(), kLength + 2);
  for (int ranks = 1; ranks <= 8; ++ranks) {
    SCOPED_TRACE(ranks);
    EXPECT_EQ(Run(model.Split(ranks), /*busy=*/false), expected);
    EXPECT_EQ(Run(model.Split(ranks), /*busy=*/true), expected);
  }
  EXPECT_EQ(Run(model.Split(3, coordinator::Placement::kWhole), /*busy=*/true), expected);
  const std::vector<model::Shard> uneven = coordinator::SplitModel(
      model.checkpoint().model(), coordinator::Placement::kStriped, {{1.0, 2.7}}, /*exact=*/true);
  EXPECT_EQ(Run(uneven, /*busy=*/true, /*threads=*/3), expected);
}

TEST_P(ExactTest, ItAgreesWithTheReferenceAndKeepsToItsFootprint) {
  const Steps steps = {{1, {Chunk(0, 0, 12)}}, {2, {Continue(0)}}};
  const std::vector<model::Shard> shards = model.Split(2);
  const Tokens got = model.Run(steps, shards);
  model.Serve(shards, MakeCpuBackend, [&](ModelRunner&, kernels::Backend& backend, int rank) {
    model.ExpectPlannedMemory(shards[rank], backend);
  });
  model.engine.exact = false;
  ExpectClose(got, model.Run(steps, model.Split(1), kernels::MakeReferenceBackend), kReordered);
}

TEST(ExactMode, AnFp8CacheKeepsIt) {
  for (const char* preset : {"tiny-minimax", "tiny-deepseek-v3", "tiny-glm-flash", "tiny-qwen4"}) {
    TinyModel model(model::SynthPreset(preset));
    model.engine.exact = true;
    const Tokens plain = OutputsOfOne(model, model.Split(1), MakeCpuBackend, kLength, false);
    model.engine.fp8_cache = true;
    const Tokens expected = OutputsOfOne(model, model.Split(1), MakeCpuBackend, kLength, false);
    EXPECT_NE(expected, plain) << preset;
    EXPECT_EQ(OutputsOfOne(model, model.Split(3), MakeCpuBackend, kLength, true), expected)
        << preset;
  }
}

TEST(ExactMode, WithoutItTheBitsDependOnTheRanks) {
  const TinyModel model(model::SynthPreset("tiny-moe"));
  EXPECT_NE(OutputsOfOne(model, model.Split(1), MakeCpuBackend, kLength, false),
            OutputsOfOne(model, model.Split(3), MakeCpuBackend, kLength, false));
}

TEST(ExpSum, ItsBitsDoNotDependOnTheOrderOfCells) {
  for (const float spread : {1.0F, 30.0F, 1e30F}) {
    std::vector<float> largest(200);
    for (size_t i = 0; i < largest.size(); ++i)
      largest[i] = spread * (static_cast<float>(Mix(7, i) % 2001) / 1000 - 1);
    const auto log_sum = [&](size_t shares) {
      std::vector<kernels::ExpSum> parts(shares);
      for (size_t i = 0; i < largest.size(); ++i)
        parts[i * shares / largest.size()].Add(kernels::ExpSum::OfCell(largest[i], 1.5F));
      kernels::ExpSum total;
      for (const kernels::ExpSum& part : parts) total.Add(part);
      return total.base() - std::ranges::max(largest) + total.LogAboveBase();
    };
    double sum = 0;
    for (const double logit : largest) sum += 1.5 * std::exp(logit - std::ranges::max(largest));
    const double expected = log_sum(1);
    EXPECT_NEAR(expected, std::log(sum), 1e-7);
    std::ranges::sort(largest);
    for (size_t shares = 1; shares < 9; ++shares) EXPECT_EQ(log_sum(shares), expected);
  }
}

}  // namespace
}  // namespace ringlet::worker
