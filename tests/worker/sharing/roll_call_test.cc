#include "worker/sharing/roll_call.h"

#include <gmock/gmock.h>

namespace ringlet::worker {
namespace {

// A letter for each rank of a ring: Checkpoint, Own shard or Nothing. The result has S for a
// source, the upstream's rank, or a dash. Nobody can dial `hidden`.
std::string RolesInARing(std::string_view stocks, int hidden = -1) {
  const int ranks = static_cast<int>(stocks.size());
  std::vector<RollCallAnswer> answers(ranks);
  for (int r = 0; r < ranks; ++r) {
    answers[r].stock = static_cast<Stock>(std::string_view("CON").find(stocks[r]));
    for (const int peer : {(r + 1) % ranks, (r + ranks - 1) % ranks})
      answers[r].dials |= peer == hidden ? 0 : uint64_t{1} << peer;
  }
  std::string roles;
  for (int r = 0; r < ranks; ++r) {
    const SupplyRole role = RoleOf(Rank{r}, answers);
    roles += role.source ? "S" : role.upstream ? std::to_string(Index(*role.upstream)) : "-";
  }
  return roles;
}

TEST(RollCall, EachRankAsksAlongAShortestPath) {
  EXPECT_EQ(RolesInARing("CNNNNN"), "S01250");
  EXPECT_EQ(RolesInARing("CNNCON"), "S03S30");
}

TEST(RollCall, WithNoCopyOnlyTheFirstThatNeedsOneDownloads) {
  EXPECT_EQ(RolesInARing("ONNN"), "1S10");
  EXPECT_EQ(RolesInARing("OOOO"), "----");
}

TEST(RollCall, ACopyThatNobodyCanDialIsOfNoUse) { EXPECT_EQ(RolesInARing("CNN", 0), "SS1"); }

}  // namespace
}  // namespace ringlet::worker
