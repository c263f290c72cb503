#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "tests/worker/speculative/scripted_drafter.h"
#include "tests/worker/tiny_model.h"

namespace ringlet::worker {
namespace {

class RecurrentTest : public testing::TestWithParam<const char*> {
 protected:
  Tokens Run(const Steps& steps) const { return model.Run(steps, model.Split(2)); }

  TinyModel model{model::SynthPreset(GetParam())};
};

INSTANTIATE_TEST_SUITE_P(Presets, RecurrentTest,
                         testing::Values("tiny-glm-flash", "tiny-qwen4", "tiny-kimi-k3"));

TEST_P(RecurrentTest, ASlotKeepsNothingOfItsLastSequence) {
  for (const int32_t drafts : {0, 4}) {
    model.engine.speculation.max_drafts = drafts;
    const Steps next = {{2, {Chunk(0, 0, 2)}}, {3, {Continue(0)}}, {4, {Chunk(0, 3, 9)}}};
    Step::Run earlier = Chunk(1, 0, 30);
    earlier.slot = 0;
    const Tokens expected = Run(next);
    const Tokens reused = Run({{1, {earlier}}, next[0], next[1], next[2]});
    ExpectClose(std::span(reused).last(expected.size()), expected, 0);
  }
}

TEST_P(RecurrentTest, ItRefusesToRollBackMoreThanMayBeDrafted) {
  model.engine.speculation.max_drafts = 4;
  model.Serve(model.Split(1), MakeCpuBackend, [&](ModelRunner& runner, kernels::Backend&, int) {
    runner.Run({1, {Chunk(0, 0, 20)}});
    runner.Run({2, {Chunk(0, 16, 17)}});
    EXPECT_THAT([&] { runner.Run({3, {Chunk(0, 15, 17)}}); }, FailsWith<Error>("exceeds"));
  });
}

class SnapshotTest : public testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(Presets, SnapshotTest,
                         testing::Values("tiny-deepseek-v41", "tiny-glm-flash", "tiny-qwen4",
                                         "tiny-kimi-k3"));

// Two drafts have been computed past it, and must not count.
TEST_P(SnapshotTest, NoDraftPassesOne) {
  TinyModel model(model::SynthPreset(GetParam()));
  const Tokens answer = model.Run({{1, {Chunk(0, 0, 1)}},
                                   {2, {Continue(0)}},
                                   {3, {Continue(0)}},
                                   {4, {Continue(0)}},
                                   {5, {Continue(0)}}},
                                  model.Split(1));
  model.engine.speculation = {Speculation::Method::kNgram, 4};
  const std::vector<int32_t> snapshot = model.AddSnapshot();
  model.make_drafter = [&] {
    return std::make_unique<ScriptedDrafter>(
        [&](int32_t, int32_t position) { return answer.at(position - 1).id; });
  };

  Step::Run drafted = Continue(0);
  drafted.max_drafts = 4;
  drafted.save = snapshot;
  drafted.save_at = 4;
  const Step::Run resumed{.slot = 1,
                          .tokens = {answer[3].id},
                          .position = 4,
                          .pages = {4},
                          .sample = true,
                          .sampling = kFiltered,
                          .restore = snapshot};
  ExpectClose(model.Run({{1, {Chunk(0, 0, 1)}}, {2, {drafted}}, {3, {resumed}}}, model.Split(1)),
              answer, kReordered);
}

}  // namespace
}  // namespace ringlet::worker
