// Whole models on the CUDA back end, against the reference.
#include <cmath>
#include <numeric>

#include "kernels/reference/reference_backend.h"
#include "tests/cuda/backends.h"
#include "tests/worker/drafted_streams.h"
#include "tests/worker/exactness.h"

namespace ringlet {
namespace {

class GpuModelTest : public GpuTest, public testing::WithParamInterface<PresetAndFormat> {
 protected:
  TinyModel model{SynthPreset(GetParam().first, GetParam().second)};
};

INSTANTIATE_TEST_SUITE_P(Families, GpuModelTest,
                         testing::ValuesIn(std::vector<PresetAndFormat>{
                             {"tiny-llama", ""},
                             {"tiny-qwen2", ""},
                             {"tiny-qwen3", ""},
                             {"tiny-moe", ""},
                             {"tiny-granitemoe", ""},
                             {"tiny-minimax", ""},
                             {"tiny-deepseek-v3", ""},
                             {"tiny-deepseek-v4", ""},
                             {"tiny-deepseek-v41", "mxfp4-csf"},
                             {"tiny-minimax", "exl3"}}));

// The last steps are recorded and replayed, and those between them have other shapes or filters.
Steps StepsWithReplays() {
  Steps steps = MixedSteps();
  steps.resize(steps.size() + 2, steps.back());
  Step::Run greedy = Continue(0);
  greedy.sampling = {.temperature = 0};
  for (const Step::Run& run : {greedy, greedy, Continue(0)}) steps.push_back({5, {run}});
  steps.push_back({6, {Continue(1), Continue(0)}});
  return steps;
}

TEST_P(GpuModelTest, ThreeRanksAgreeWithTheReference) {
  ExpectClose(model.Run(StepsWithReplays(), model.Split(3), [] { return MakeGpuBackend(); }),
              model.Run(StepsWithReplays(), model.Split(1), MakeReferenceBackend), kReordered);
}

TEST_P(GpuModelTest, RoundingMovesTheMedianLittle) {
  const Steps steps = {{1, {Chunk(0, 0, 40)}}};
  const Tokens got =
      model.Run(steps, model.Split(1), [] { return MakeGpuBackend(Activations::kMayRound); });
  const Tokens expected = model.Run(steps, model.Split(1), MakeReferenceBackend);
  std::vector<float> errors(got.size() - 1);
  for (size_t i = 0; i < errors.size(); ++i)
    errors[i] = std::fabs(got[i].logprob - expected[i].logprob);
  std::ranges::sort(errors);
  EXPECT_LT(errors[errors.size() / 2], 0.02);
}

// Emulation is slow, so each ring is tried either alone or busy, and all sizes only on two models.
TEST_P(GpuModelTest, InExactModeNothingButTheTokensDecidesTheBits) {
  model.capacity.exact = model.capacity.trained_cache = true;
  const auto run = [&](int ranks, bool busy) {
    return OutputsOfOne(
        model, model.Split(ranks), [] { return MakeGpuBackend(Activations::kMayRound); }, 6, busy);
  };
  const Tokens expected = run(1, /*busy=*/false);
  const std::string_view preset = GetParam().first;
  const bool all_sizes = preset == "tiny-moe" || preset == "tiny-deepseek-v41";
  for (int ranks = 1; ranks <= 8; ++ranks) {
    if (!all_sizes && ranks != 3) continue;
    EXPECT_EQ(run(ranks, /*busy=*/ranks % 2 == 1), expected) << ranks;
  }
}

TEST_F(GpuTest, DsparkDraftsAsOnTheReference) {
  TinyModel model(SynthPreset("tiny-dspark"), {.with_drafter = true});
  model.capacity.speculation = {Speculation::Method::kDspark, 2};
  const Sampling hot{.temperature = 8, .seed = 2};
  const DraftedStreams got(model, 1, [] { return MakeGpuBackend(); }, hot, 9);
  const DraftedStreams expected(model, 1, MakeReferenceBackend, hot, 9);
  for (int slot = 0; slot < 2; ++slot)
    ExpectClose(got.draws[slot], expected.draws[slot], kReordered);
  EXPECT_EQ(got.total, expected.total);
  EXPECT_GT(got.total.accepted, 0);
}

// The decodes are replayed, while what steers them changes.
TEST_F(GpuTest, SteeringListsSnapshotsAndExpertCountsAgreeWithTheReference) {
  TinyModel model(SynthPreset("tiny-deepseek-v41"));
  model.capacity.snapshots = 1;
  Step::Run prefix = Chunk(0, 0, kPageTokens);
  prefix.save = 0;
  Step::Run resumed = Chunk(1, kPageTokens, kPageTokens + 2);
  resumed.pages = {4, 1};
  resumed.restore = 0;
  resumed.uses = std::vector<std::pair<int32_t, TokenUse>>({{3, {.bias = 40, .in_prompt = true}},
                                                            {700, {.bias = 41}},
                                                            {1030, {.bias = 90, .stops = true}}});
  Steps steps = {{1, {prefix}}, {2, {resumed}}};
  steps.resize(8, {3, {Continue(1)}});
  for (Step& step : std::span(steps).subspan(1)) {
    step.runs[0].sampling = {.temperature = 0,
                             .repetition_penalty = 1.1F,
                             .frequency_penalty = 2,
                             .min_length = kPageTokens + 8,
                             .biased = true};
    step.runs[0].alternatives = 5;
  }

  const auto run = [&](const MakeBackend& make_backend) {
    std::pair<Tokens, std::vector<std::vector<int64_t>>> seen;
    model.Serve(model.Split(1), make_backend, [&](ForwardPass& pass, Backend&, int) {
      for (const Step& step : steps) {
        const StepResult& result = pass.Run(step);
        std::ranges::copy(result.alternatives, std::back_inserter(seen.first));
        std::ranges::copy(result.tokens, std::back_inserter(seen.first));
      }
      seen.second = pass.ExpertPicks();
    });
    return seen;
  };
  const auto [tokens, picks] = run([] { return MakeGpuBackend(); });
  const auto [wanted_tokens, wanted_picks] = run(MakeReferenceBackend);
  ExpectClose(tokens, wanted_tokens, kReordered);
  EXPECT_EQ(tokens.back().id, 1030);
  EXPECT_NE(tokens.end()[-7].id, 1030);
  EXPECT_EQ(picks, wanted_picks);
  EXPECT_GE(std::accumulate(picks.back().begin(), picks.back().end(), int64_t{0}), kPageTokens + 8);
}

// Eleven ranks leave some with no head, no channel and no token.
TEST_F(GpuTest, RanksWithNothingToDoAgree) {
  for (const char* preset : {"tiny-moe", "tiny-deepseek-v3"}) {
    const TinyModel model(SynthPreset(preset));
    const Steps steps = {{1, {Chunk(0, 0, 3)}}, {2, {Continue(0)}}};
    ExpectClose(
        model.Run(steps, model.Split(11, Placement::kWhole), [] { return MakeGpuBackend(); }),
        model.Run(steps, model.Split(1), MakeReferenceBackend), kReordered);
  }
}

TEST_F(GpuTest, TheFootprintBoundsWhatIsAllocated) {
  for (const char* format : {"bf16", "fp8", "mxfp4", "mxfp4-csf", "exl3"}) {
    const TinyModel model(SynthPreset("tiny-deepseek-v41", format));
    const std::vector<Shard> shards = model.Split(3);
    model.Serve(
        shards, [] { return MakeGpuBackend(); },
        [&](ForwardPass&, Backend& backend, int rank) {
          const Footprint planned =
              FootprintOf(model.checkpoint().model(), shards[rank], model.capacity);
          EXPECT_LE(backend.allocated_bytes(),
                    planned.weight_bytes + planned.cache_bytes + planned.scratch_bytes)
              << format;
        });
  }
}

}  // namespace
}  // namespace ringlet
