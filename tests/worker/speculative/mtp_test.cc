#include <gmock/gmock.h>

#include "coordinator/planner/plan.h"
#include "tests/support/allocations.h"
#include "tests/support/errors.h"
#include "tests/worker/speculative/drafted_streams.h"

namespace ringlet::worker {
namespace {

class MtpTest : public testing::TestWithParam<const char*> {
 protected:
  // At this heat the noise decides, which the drafter shares.
  static constexpr Sampling kHot = {.temperature = 30, .seed = 2};

  MtpTest() { model.engine.speculation = {Speculation::Method::kMtp, 3}; }

  // The logits of each guess of the last step, as its drafter made them on the first rank.
  std::vector<std::vector<float>> GuessesAfter(const Steps& steps, int ranks) const {
    std::vector<std::vector<float>> seen;
    model.Serve(
        model.Split(ranks), MakeCpuBackend,
        [&](ModelRunner& runner, kernels::Backend& backend, int rank) {
          for (const Step& step : std::span(steps).first(steps.size() - 1)) runner.Run(step);
          backend.ChooseTokens.Wrap([&](auto& kernel, auto& shard, auto&&... rest) {
            for (int64_t r = 0;
                 rank == 0 && shard.penalties.data == nullptr && r < shard.logits.rows; ++r) {
              const kernels::TokenRow& row = shard.rows[shard.requests[r].row];
              if (row.slot == 0)
                seen.emplace_back(shard.logits.Row(r), shard.logits.Row(r) + kVocabularyUnit);
            }
            kernel(shard, rest...);
          });
          runner.Run(steps.back());
        });
    return seen;
  }

  static Step::Run Drafting(int32_t slot, int32_t most) {
    Step::Run run = Continue(slot);
    run.max_drafts = most;
    return run;
  }

  TinyModel model{model::SynthPreset(GetParam()), {.with_drafter = true}};
};

INSTANTIATE_TEST_SUITE_P(Presets, MtpTest, testing::ValuesIn(kMtpPresets));

TEST_P(MtpTest, ItLeavesAStreamAsItIs) {
  constexpr size_t kLength = 24;
  TinyModel without(model::SynthPreset(GetParam()));
  model.engine.exact = without.engine.exact = true;
  for (const Sampling& sampling : {Sampling{.temperature = 0}, kHot}) {
    const DraftedStreams drafted(model, 3, MakeCpuBackend, sampling, kLength);
    EXPECT_EQ(drafted.sampled,
              DraftedStreams(without, 1, MakeCpuBackend, sampling, kLength).sampled);
    EXPECT_GE(drafted.total.drafted, kLength);
    EXPECT_GE(drafted.total.accepted, sampling.temperature > 0 ? kLength : 0);
  }
}

// Chunks, neighbours with more or fewer drafts, owned rows and halves.
TEST_P(MtpTest, NothingButTheTokensDecidesItsGuesses) {
  model.engine.exact = true;
  const auto expected = GuessesAfter({{1, {Chunk(0, 0, 40)}}, {2, {Drafting(0, 2)}}}, 1);
  ASSERT_EQ(expected.size(), 2);
  Step::Run first = Chunk(0, 0, 31);
  first.next_token = first.tokens.back();
  first.tokens.pop_back();
  first.sample = false;
  model.engine.least_owned_rows = model.engine.least_overlapped_rows = 1;
  EXPECT_EQ(GuessesAfter({{1, {Chunk(1, 0, 7), first, Chunk(2, 0, 3)}},
                          {2, {Drafting(1, 3), Chunk(0, 30, 40)}},
                          {3, {Drafting(2, 1), Drafting(0, 2), Drafting(1, 3)}}},
                         3),
            expected);
}

TEST_P(MtpTest, AfterAcceptedAndRejectedDraftsItGuessesAsAfterAPrompt) {
  model.engine.exact = true;
  Step::Run prompt = Chunk(0, 0, 20);
  prompt.targets.clear();
  prompt.sampling = {.temperature = 3, .seed = 2};
  Step::Run drafting = Drafting(0, 3);
  drafting.sampling = prompt.sampling;
  Steps steps(13, {2, {drafting}});
  steps.front() = {1, {prompt}};
  const Tokens answer = model.Run(steps, model.Split(1));
  ASSERT_THAT(answer.size(), testing::AllOf(testing::Gt(13), testing::Lt(1 + 12 * 4)));
  for (const ScoredToken& token : std::span(answer).first(answer.size() - 1))
    prompt.tokens.push_back(token.id);
  steps.push_back(steps.back());
  EXPECT_EQ(GuessesAfter(steps, 1), GuessesAfter({{1, {prompt}}, steps.back()}, 1));
}

// Until then, the block table names page 0 there.
TEST_P(MtpTest, ItsGuessesGoToAPageThatComesWithTheirStep) {
  model.engine.exact = true;
  Step::Run first = Chunk(0, 0, 10);
  first.pages = {0};
  Step::Run neighbour = Chunk(1, 0, kPageTokens);
  neighbour.pages = {3};
  Step::Run crossing = Drafting(1, 3);
  crossing.first_page = 1;
  crossing.pages = {2};
  EXPECT_EQ(GuessesAfter({{1, {first, neighbour}}, {2, {crossing}}, {3, {Drafting(0, 3)}}}, 1),
            GuessesAfter({{1, {first}}, {2, {Drafting(0, 3)}}}, 1));
}

// As on a GPU, and then as after a pause of the scheduler.
TEST_P(MtpTest, ATokenMayFollowTwoPassesThatWereInFlightTogether) {
  Step::Run drafting = Drafting(0, 3);
  drafting.sampling = {.temperature = 0};
  model.Serve(model.Split(1), MakeCpuBackend, [&](ModelRunner& pass, kernels::Backend&, int) {
    pass.Run({1, {Chunk(0, 0, 10)}});
    pass.Launch({2, {drafting}}, false);
    pass.Launch({3, {drafting}}, false);
    pass.Collect();
    ASSERT_EQ(pass.Collect().tokens.size(), 1);
    EXPECT_EQ(pass.Run({4, {Chunk(0, 12, 13)}}).tokens.size(), 1);
  });
}

TEST_P(MtpTest, ItAllocatesNothing) {
  Steps steps = MixedSteps();
  for (Step::Run& run : steps.back().runs) run.max_drafts = 3;
  model.Serve(model.Split(3), MakeCpuBackend, [&](ModelRunner& pass, kernels::Backend&, int) {
    const int64_t before = AllocationsOfThisThread();
    for (const Step& step : steps) pass.Run(step);
    EXPECT_EQ(AllocationsOfThisThread(), before);
    pass.Run(steps.back());  // No peer may hang up before the count, as noting that allocates.
  });
}

TEST(Mtp, AModelWithNoneOrWithAnotherDrafterIsRefused) {
  const auto describe = [](const char* preset) {
    return model::Describe(
        model::Config::Parse(model::SynthPreset(preset).config_json, "config.json"),
        /*with_drafter=*/true);
  };
  EXPECT_THAT([&] { describe("tiny-kimi-k3"); }, FailsWith<InputError>("ngram"));
  EXPECT_THAT([&] { describe("tiny-deepseek-v3"); },
              FailsWith<InputError>("num_nextn_predict_layers"));
  const auto plan = [&](const char* preset, Speculation::Method method) {
    coordinator::CheckPlanOptions(describe(preset), {.engine = {.speculation = {method, 2}}});
  };
  EXPECT_THAT([&] { plan("tiny-dspark", Speculation::Method::kMtp); },
              FailsWith<InputError>("method dspark"));
  EXPECT_THAT([&] { plan("tiny-glm", Speculation::Method::kDspark); },
              FailsWith<InputError>("method mtp"));
}

}  // namespace
}  // namespace ringlet::worker
