#include <gmock/gmock.h>

#include "tests/coordinator/scheduler/simulation.h"

namespace ringlet::coordinator {
namespace {

class HandoverTest : public testing::Test {
 protected:
  HandoverTest() {
    simulation.ReplaceCaches({11, 12, 13});
    id = simulation.Submit({.prompt = std::vector<int32_t>(300, 5), .max_tokens = 100});
    simulation.StepsToFirstToken(id);
  }

  int64_t RecomputedInTheEnd() {
    simulation.Drain();
    EXPECT_EQ(simulation.streams[id].tokens, Undisturbed(simulation.requests[id], 512).tokens);
    return simulation.load.recomputed_tokens;
  }

  Simulation simulation{
      {.max_model_len = 512, .max_num_seqs = 2, .max_num_batched_tokens = 128, .cache_pages = 20},
      3};
  RequestId id{};
};

TEST_F(HandoverTest, TheNewRankIsGivenThePagesThatWereUsed) {
  simulation.ReplaceCaches({13, 14, 11});
  EXPECT_LT(RecomputedInTheEnd(), kPageTokens);
  ASSERT_EQ(simulation.handovers.size(), 1);
  EXPECT_THAT(simulation.handovers[0].takers, testing::ElementsAre(Rank{1}));
  EXPECT_NE(simulation.handovers[0].giver, Rank{1});
  EXPECT_EQ(simulation.handovers[0].pages, 5);
}

TEST_F(HandoverTest, OneThatIsBrokenOffIsMadeAgain) {
  simulation.ReplaceCaches({11, 14, 13});
  simulation.ReplaceCaches({11, 14, 15});
  EXPECT_LT(RecomputedInTheEnd(), kPageTokens);
  EXPECT_THAT(simulation.handovers.back().takers, testing::ElementsAre(Rank{1}, Rank{2}));
}

TEST_F(HandoverTest, ARankThatHasYetToGetThePagesCannotGiveThem) {
  simulation.ReplaceCaches({11, 14, 13});
  simulation.ReplaceCaches({15, 14, 16});
  const int64_t rows = simulation.rows;
  RecomputedInTheEnd();
  EXPECT_GT(simulation.rows - rows, 100);  // More than its answer, after two steps of its prompt.
  EXPECT_EQ(simulation.handovers.size(), 1);
}

TEST_F(HandoverTest, ARankThatHasMissedARingIsGivenThemAgain) {
  simulation.ReplaceCaches({11, 14, 13});
  simulation.RunSteps(3);
  simulation.ReplaceCaches({12, 14, 13});
  EXPECT_THAT(simulation.handovers.back().takers, testing::ElementsAre(Rank{0}));
}

}  // namespace
}  // namespace ringlet::coordinator
