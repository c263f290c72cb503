#include "worker/engine/model_runner.h"

#include <gmock/gmock.h>

#include "kernels/reference/reference_backend.h"
#include "tests/support/allocations.h"
#include "tests/support/errors.h"
#include "tests/worker/engine/planned_memory.h"
#include "tests/worker/tiny_model.h"

namespace ringlet::worker {
namespace {

class FamilyTest : public testing::TestWithParam<const char*> {
 protected:
  // On one rank, where nothing but a bug makes the bits depend on the batch.
  Tokens Run(const Steps& steps) const { return model.Run(steps, model.Split(1)); }

  TinyModel model{model::SynthPreset(GetParam())};
};

INSTANTIATE_TEST_SUITE_P(Presets, FamilyTest, testing::ValuesIn(kFamilyPresets));

TEST_P(FamilyTest, CpuAgreesWithTheReference) {
  const Tokens expected = model.Run(MixedSteps(), model.Split(1), kernels::MakeReferenceBackend);
  EXPECT_EQ(expected.size(), 86);
  ExpectClose(model.Run(MixedSteps(), model.Split(1)), expected, kReordered);
}

// Eleven ranks leave some with no head, no channel and no token.
TEST_P(FamilyTest, AnyNumberOfRanksAgreesWithOne) {
  const Tokens expected = model.Run(MixedSteps(), model.Split(1));
  for (const auto& shards : {model.Split(2), model.Split(3, coordinator::Placement::kWhole),
                             model.Split(5), model.Split(11)}) {
    SCOPED_TRACE(shards.size());
    ExpectClose(model.Run(MixedSteps(), shards), expected, kReordered);
  }
}

TEST(Memory, APlanIsWhatTheWorkersAllocate) {
  ExpectPlansToBeExact(MakeCpuBackend, /*on_gpu=*/false);
}

TEST_P(FamilyTest, ARankReadsOnlyTheRowsThatItsExtentsTouch) {
  const model::Checkpoint& checkpoint = model.checkpoint();
  for (const model::Shard& shard : model.Split(4)) {
    int64_t least = 0;
    int64_t most = 0;
    for (const model::TensorSpec& tensor : checkpoint.model().tensors) {
      const Region region = model::RegionOf(tensor, shard);
      if (tensor.holding == model::Holding::kOnDisk || region.cols == 0) continue;
      const bool whole = region.rows == tensor.rows && region.cols == tensor.cols;
      const int64_t rows = whole ? tensor.stored_bytes()
                                 : quant::StoredBytes(tensor.format, region.rows, tensor.cols);
      least += region.rows * region.cols / 2;
      // One that starts inside a block reads a row of scales more.
      most += rows + (tensor.precision == model::Precision::kSharedRows ? 64 : 0);
    }
    kernels::CpuBackend backend(1);
    EXPECT_THAT(ShardWeights(backend, checkpoint, shard, transport::AbortSignal()).bytes_read(),
                testing::AllOf(testing::Ge(least), testing::Le(most)));
  }
}

class StepTest : public testing::Test {
 protected:
  const TinyModel model{model::SynthPreset("tiny-moe")};
};

TEST_P(FamilyTest, ChunksAndNeighboursLeaveASequenceAsItIs) {
  model.engine.trained_cache = true;
  const Tokens whole = Run({{1, {Chunk(0, 0, 70)}}});
  const Tokens parts = Run({{1, {Chunk(0, 0, 61)}}, {2, {Chunk(1, 0, 5), Chunk(0, 61, 70)}}});
  ExpectClose(std::span(parts).last(9), std::span(whole).last(9), 0);
}

TEST_P(FamilyTest, ARunWithNoTokensContinuesFromTheLastSample) {
  Steps steps = {{1, {Chunk(1, 0, 4), Chunk(0, 0, 62)}}};
  steps.resize(5, {2, {Continue(1), Continue(0)}});
  const Tokens continued = Run(steps);

  Step::Run spelled_out = Chunk(0, 0, 62);
  spelled_out.targets.clear();
  for (size_t draw = 65; draw < continued.size(); draw += 2) {
    ExpectClose(Run({{1, {spelled_out}}}), {&continued[draw], 1}, 0);
    spelled_out.tokens.push_back(continued[draw].id);
  }
  EXPECT_EQ(spelled_out.tokens.size(), 67);
}

TEST_P(FamilyTest, TokensCanBeRolledBack) {
  model.engine.speculation.max_drafts = 10;  // A recurrent state stays so far behind.
  Step::Run wrong = Chunk(0, 0, 70);
  std::fill(wrong.tokens.begin() + 60, wrong.tokens.end(), 7);
  const Tokens corrected = Run({{1, {wrong}}, {2, {Chunk(0, 60, 62)}}, {3, {Continue(0)}}});
  const Tokens expected = Run({{1, {Chunk(0, 0, 62)}}, {2, {Continue(0)}}});
  ExpectClose(std::span(corrected).last(3), std::span(expected).last(3), 0);
}

TEST_F(StepTest, ASequenceCannotContinueIntoAnotherOnesPages) {
  model.Serve(model.Split(1), MakeCpuBackend, [&](ModelRunner& pass, kernels::Backend&, int) {
    for (const Step::Run& run : {Chunk(0, 0, 70), Chunk(0, 70, 127), Continue(0)}) {
      pass.Run({1, {run}});
    }
    EXPECT_THAT([&] { pass.Run({2, {Continue(0)}}); }, FailsWith<Error>("exceeds"));
  });
}

TEST_P(FamilyTest, AStepAllocatesNothing) {
  const Steps steps = MixedSteps();
  const int64_t at_start = AllocationsOfThisThread();
  const std::vector<model::Shard> shards = model.Split(3);
  ASSERT_GT(AllocationsOfThisThread(), at_start);
  model.Serve(shards, MakeCpuBackend, [&](ModelRunner& pass, kernels::Backend& backend, int) {
    const std::pair before(AllocationsOfThisThread(), backend.allocated_bytes());
    for (const Step& step : steps) pass.Run(step);
    EXPECT_EQ(std::pair(AllocationsOfThisThread(), backend.allocated_bytes()), before);
    pass.Run(steps.back());  // No peer may hang up before the count, as noting that allocates.
  });
}

TEST_F(StepTest, OneThatExceedsTheEngineConfigIsRefused) {
  const Steps steps = {{1, {{.slot = 3}}},
                       {2, {Chunk(0, 0, 70), Chunk(1, 0, 11)}},
                       {3, {Chunk(0, 120, 129)}},
                       {4, {{.first_page = 1, .pages = {0, 1}}}},
                       {5, {{.pages = {5}}}},
                       {6, {{.tokens = {1031}}}},
                       {7, {{.tokens = {-1}}}},
                       {8, {{.tokens = {1}, .targets = {1031}}}},
                       {9, {{.tokens = {1}, .targets = {1}, .sample = true}}},
                       {10, {{.sample = true, .max_drafts = 1}}}};
  model.Serve(model.Split(1), MakeCpuBackend, [&](ModelRunner& pass, kernels::Backend&, int) {
    for (const Step& step : steps) {
      EXPECT_THAT([&] { pass.Run(step); }, FailsWith<Error>("exceeds")) << step.number;
    }
  });
}

}  // namespace
}  // namespace ringlet::worker
