#include <gmock/gmock.h>

#include "tests/support/allocations.h"
#include "tests/worker/speculative/drafted_streams.h"

namespace ringlet::worker {
namespace {

using Method = Speculation::Method;
using testing::ElementsAre;

constexpr size_t kDraws = 40;
constexpr std::array kSamplings = {Sampling{.temperature = 0}, kFiltered};

std::unique_ptr<kernels::Backend> MakeOneThread() {
  return std::make_unique<kernels::CpuBackend>(1);
}

// Knows the answers, and gets one in five wrong.
class Cribber final : public Drafter {
 public:
  explicit Cribber(const DraftedStreams& answers) : answers_(answers) {}

  void Propose(std::span<Draft> drafts) override {
    for (Draft& draft : drafts) {
      const Tokens& answer = answers_.sampled[draft.last.slot];
      size_t next = draft.last.position + 1 - DraftedStreams::kPromptTokens[draft.last.slot];
      for (; draft.count < draft.most && next < answer.size(); ++next) {
        draft.tokens[draft.count++] = Mix(3, ++guesses_) % 5 == 0 ? 7 : answer[next].id;
      }
    }
  }

 private:
  const DraftedStreams& answers_;
  uint64_t guesses_ = 0;
};

class DraftTest : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Presets, DraftTest, testing::ValuesIn(kFamilyPresets));

TEST_P(DraftTest, RightAndWrongDraftsLeaveAStreamAsItIs) {
  for (const Sampling& sampling : kSamplings) {
    TinyModel model(model::SynthPreset(GetParam()));
    model.engine.exact = model.engine.trained_cache = true;
    const DraftedStreams plain(model, 1, MakeOneThread, sampling, kDraws);
    model.engine.speculation = {Method::kNgram, kMaxDrafts};
    model.make_drafter = [&] { return std::make_unique<Cribber>(plain); };
    const DraftedStreams drafted(model, 1, MakeOneThread, sampling, kDraws);
    EXPECT_EQ(drafted.sampled, plain.sampled);
    EXPECT_EQ(drafted.top_tokens, plain.top_tokens);
    EXPECT_GT(drafted.total.accepted, kDraws);
    EXPECT_GT(drafted.total.drafted, 2 * drafted.total.accepted);
    EXPECT_EQ(DraftedStreams(model, 3, MakeOneThread, sampling, kDraws).sampled, plain.sampled);
  }
}

class DsparkTest : public testing::Test {
 protected:
  DsparkTest() { model.engine.speculation = {Method::kDspark, 5}; }

  TinyModel model{model::SynthPreset("tiny-dspark"), {.with_drafter = true}};
};

TEST_F(DsparkTest, ItLeavesAStreamAsItIs) {
  TinyModel without(model::SynthPreset("tiny-dspark"));
  model.engine.exact = without.engine.exact = true;
  // At this heat the noise decides, which the drafter shares.
  for (const Sampling& sampling : {kSamplings[0], kSamplings[1], {.temperature = 30, .seed = 2}}) {
    const DraftedStreams drafted(model, 3, MakeOneThread, sampling, kDraws);
    EXPECT_EQ(drafted.sampled, DraftedStreams(without, 1, MakeOneThread, sampling, kDraws).sampled);
    EXPECT_GE(drafted.total.drafted, kDraws);
    EXPECT_GE(drafted.total.accepted, sampling.temperature == 30 ? kDraws : 0);
  }
}

TEST_F(DsparkTest, ItKeepsToItsFootprintAndAllocatesNothing) {
  Steps steps = MixedSteps();
  for (Step::Run& run : steps.back().runs) run.max_drafts = 5;
  const std::vector<model::Shard> shards = model.Split(3);
  model.Serve(shards, MakeCpuBackend, [&](ModelRunner& pass, kernels::Backend& backend, int rank) {
    const int64_t before = AllocationsOfThisThread();
    for (const Step& step : steps) pass.Run(step);
    EXPECT_EQ(AllocationsOfThisThread(), before);
    pass.Run(steps.back());  // No peer may hang up before the count, as noting that allocates.
    model.ExpectPlannedMemory(shards[rank], backend);
  });
}

class NgramTest : public testing::Test {
 protected:
  NgramTest() { engine_.speculation = {Method::kNgram, 4, 2, 3}; }

  // Slot 0 writes all but the last token, and slot 1 finds them in its pages.
  std::vector<int32_t> After(const std::vector<int32_t>& text) const {
    kernels::CpuBackend backend(1);
    const EngineMemory memory(
        backend, {{{model::PartKind::kDrafter, 0, 0, model::NgramBuffers(engine_)}}}, engine_);
    const auto drafter = MakeNgramDrafter(engine_, memory.Of(model::PartKind::kDrafter));
    std::vector<kernels::TokenRow> rows(text.size());
    for (int32_t i = 0; i < std::ssize(text); ++i) rows[i] = {0, text[i], i};
    drafter->Read({1, {{.slot = 0, .pages = {3, 1}}, {.slot = 1, .pages = {3, 1}}}},
                  std::span(rows).first(rows.size() - 1));
    Draft draft{.last = {1, text.back(), rows.back().position}, .most = 4};
    drafter->Propose({&draft, 1});
    return {draft.tokens.begin(), draft.tokens.begin() + draft.count};
  }

 private:
  model::EngineConfig engine_ = kEngine;
};

TEST_F(NgramTest, TheLongestMatchWinsAndThenTheLatest) {
  EXPECT_THAT(After({1, 2, 3, 10, 11, 2, 3, 20, 1, 2, 3}), ElementsAre(10, 11, 2, 3));
  EXPECT_THAT(After({2, 3, 10, 11, 2, 3, 20, 21, 22, 2, 3}), ElementsAre(20, 21, 22, 2));
}

TEST_F(NgramTest, AShortMatchGivesNothing) {
  EXPECT_THAT(After({3, 10, 1, 3, 11, 2, 3}), ElementsAre());
  EXPECT_THAT(After({3}), ElementsAre());
}

TEST_F(NgramTest, ACycleGoesOnAcrossPages) {
  std::vector<int32_t> text(kPageTokens - 2, 9);
  text.insert(text.end(), {1, 2, 3, 1, 2});
  EXPECT_THAT(After(text), ElementsAre(3, 1, 2, 3));
}

}  // namespace
}  // namespace ringlet::worker
