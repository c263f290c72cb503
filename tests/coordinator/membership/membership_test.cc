#include "coordinator/membership/membership.h"

#include <gmock/gmock.h>

#include "tests/coordinator/scripted_cluster.h"

namespace ringlet::coordinator {
namespace {

using Cluster = ScriptedCluster;
using Phase = ClusterView::Phase;
using std::chrono::milliseconds;
using std::chrono::seconds;
using testing::HasSubstr;

TEST(Devices, AWorkerWithTheWrongKindIsRefused) {
  const proto::Hello with_gpu{.gpu = proto::Hello::Gpu{.arithmetic = "cuda sm_90"}};
  Cluster asks_for_cuda(Sparks(2), {.workers = 2, .device = DeviceType::kCuda});
  asks_for_cuda.Join(0);
  EXPECT_THAT(asks_for_cuda.All<Membership::Dismiss>().at(0).cause, HasSubstr("uses no GPU"));

  Cluster mixed(Sparks(2), {.workers = 2});
  mixed.Join(0, with_gpu);
  mixed.Join(1, {.gpu = proto::Hello::Gpu{.arithmetic = "cuda sm_121"}});
  mixed.Join(1);
  EXPECT_EQ(mixed.All<Membership::Dismiss>().size(), 2);
}

// Two workers that are loading.
class Pair : public testing::Test, public Cluster {
 protected:
  Pair() : Cluster(Sparks::Ring(2), {.workers = 2}) {}

  const WorkerId first = Join(0);
  const WorkerId second = Join(1);
};

TEST(Membership, RanksFollowTheCablesWhateverTheOrderOfJoining) {
  std::vector<int> order = {0, 1, 2, 3};
  do {
    Cluster cluster(Sparks::Ring(4), {.workers = 4});
    std::vector<WorkerId> by_node(4);
    for (const int node : order) {
      EXPECT_EQ(cluster.view.phase, Phase::kWaiting);
      by_node[node] = cluster.Join(node);
    }
    cluster.FinishLoading();
    EXPECT_EQ(cluster.All<RingUp>().at(0).ring, by_node);
    for (int node = 0; node < 4; ++node) {
      EXPECT_EQ(cluster.Told<proto::Assignment>().at(by_node[node]).wiring.self, Rank{node});
      EXPECT_EQ(cluster.view.workers.at(node).hello.host_name, cluster.sparks.nodes[node].name);
    }
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(Membership, NamesAWorkerThatBeatsButNeverAnswersItsSurvey) {
  Cluster cluster(Sparks::Ring(2), {.workers = 2, .link_timeout = seconds(10)});
  cluster.stuck = {WorkerId{1}};
  cluster.Join(0);
  cluster.Join(1);
  cluster.Pass(seconds(40));
  EXPECT_EQ(cluster.view.phase, Phase::kProbing);
  cluster.Pass(milliseconds(500));
  EXPECT_EQ(cluster.view.phase, Phase::kWaiting);
  EXPECT_THAT(cluster.view.reason, HasSubstr(cluster.sparks.nodes[1].name));
  EXPECT_THAT(cluster.view.reason, HasSubstr("stuck in a survey"));
}

TEST(Membership, AHostThatReorderedAWriteGetsNoVerbsUntilItReboots) {
  Cluster cluster(Sparks::Ring(2), {.workers = 2});
  cluster.sparks.fault = [](transport::Transport transport, int, transport::Measurement& measured) {
    if (transport == transport::Transport::kVerbs)
      measured = {.failure = "Late.", .wrong_bytes = true};
  };
  const WorkerId first = cluster.Join(0);
  const WorkerId second = cluster.Join(1);
  cluster.FinishLoading();
  const auto transport = [&] {
    EXPECT_EQ(cluster.view.phase, Phase::kLoading);
    return cluster.Told<proto::Assignment>().at(first).wiring.peers.at(0).transport;
  };

  cluster.sparks.fault = nullptr;
  cluster.Leave(second);
  cluster.Join(1);
  cluster.Pass(seconds(2));
  EXPECT_EQ(transport(), transport::Transport::kUcx);

  for (transport::Node& node : cluster.sparks.nodes) node.host_id += " after a reboot";
  cluster.Say(first, proto::Failed{"Its link broke."});
  cluster.Pass(seconds(2));
  EXPECT_EQ(transport(), transport::Transport::kVerbs);
}

TEST_F(Pair, ServesOnlyOnceAllAreReady) {
  Say(first, proto::Ready{});
  Say(first, proto::Ready{});
  EXPECT_EQ(view.phase, Phase::kLoading);
  Say(second, proto::Ready{});
  Say(second, proto::Ready{});
  EXPECT_EQ(view.phase, Phase::kServing);
  EXPECT_EQ(All<RingUp>().size(), 1U);
}

TEST_F(Pair, ASpareDisturbsNothingUntilItTakesOver) {
  FinishLoading();
  const uint64_t old_key = Told<proto::Assignment>().at(first).wiring.epoch_key;
  Leave(Join(1));
  const WorkerId spare = Join(1);
  Say(spare, proto::Failed{"It is not in the ring."});
  EXPECT_EQ(view.phase, Phase::kServing);
  EXPECT_FALSE(Told<proto::Survey>().contains(spare));

  Leave(second);
  EXPECT_THAT(view.reason, HasSubstr("Rank 1 (spark1, pid 0) has disconnected."));
  EXPECT_TRUE(Told<proto::EndEpoch>().contains(first));
  Pass(seconds(1));
  Say(spare, proto::Ready{});
  EXPECT_EQ(view.phase, Phase::kLoading);  // The survivor was ready for the last epoch only.
  Say(first, proto::Ready{});
  EXPECT_EQ(All<RingUp>().at(1).ring, (std::vector{first, spare}));
  EXPECT_NE(Told<proto::Assignment>().at(first).wiring.epoch_key, old_key);
}

TEST_F(Pair, RefusesAnotherArithmeticAndTooManySpares) {
  Join(0, {.arithmetic = "abacus"});
  for (int members = 2; members <= 2 * kMaxRanks; ++members) Join(0);
  const auto refusals = All<Membership::Dismiss>();
  ASSERT_EQ(refusals.size(), 2U);
  EXPECT_THAT(refusals[0].cause, HasSubstr("computes with abacus"));
  EXPECT_THAT(refusals[1].cause, HasSubstr("Stop some spares"));
  for (const auto& refusal : refusals) EXPECT_TRUE(refusal.permanent);
  EXPECT_EQ(view.phase, Phase::kLoading);
}

TEST_F(Pair, EvictsASilentWorkerOnlyAfterTheLimit) {
  FinishLoading();
  beating.erase(second);
  Pass(milliseconds(4750));
  EXPECT_EQ(view.phase, Phase::kServing);
  Pass(milliseconds(250));
  EXPECT_THAT(All<RingDown>().at(0).cause, HasSubstr("Rank 1 (spark1, pid 0) has been silent"));
  EXPECT_EQ(All<Membership::Dismiss>().at(0).worker, second);
  EXPECT_FALSE(All<Membership::Dismiss>().at(0).permanent);
  EXPECT_EQ(view.workers.size(), 1U);
}

TEST_F(Pair, NeitherALongLoadNorAHeldUpCoordinatorEvicts) {
  for (int minute = 0; minute < 15; ++minute) {
    for (const WorkerId worker : beating) ++activities[worker].progress;
    Pass(seconds(60));
  }
  Pass(seconds(60), /*tick=*/seconds(60));
  FinishLoading();
  EXPECT_EQ(view.phase, Phase::kServing);
  EXPECT_EQ(view.epoch, 1);
}

TEST_F(Pair, DropsWhatBelongsToAnEarlierEpoch) {
  FinishLoading();
  Apply(RingBroken{view.epoch, "The ranks disagree."});
  EXPECT_THAT(view.reason, HasSubstr("The ranks disagree."));
  EXPECT_TRUE(Told<proto::EndEpoch>().at(first).discard_weights);
  Pass(seconds(1));
  for (const WorkerId worker : {first, second}) Say(worker, proto::Ready{}, /*age=*/1);
  Say(first, proto::Failed{"Late.", /*permanent=*/true}, /*age=*/1);
  EXPECT_EQ(view.phase, Phase::kLoading);
  FinishLoading();
  Apply(RingBroken{view.epoch - 1, "Late."});
  EXPECT_EQ(view.phase, Phase::kServing);
}

TEST_F(Pair, NamesADeadWorkerEvenIfItsPeerComplainsFirst) {
  FinishLoading();
  Say(first, proto::Failed{"The link broke."});
  Leave(second);
  EXPECT_THAT(view.reason, HasSubstr("(spark1, pid 0) has disconnected."));
  Pass(seconds(1));
  EXPECT_THAT(view.faults,
              testing::ElementsAre(testing::Pair(std::pair(Rank{1}, Fault::kDisconnected), 1)));
}

TEST_F(Pair, RefusesAWorkerWhoseShardIsNotThePlans) {
  Say(second, proto::Ready{.shard_digest = 1});
  EXPECT_THAT(All<Membership::Dismiss>().at(0),
              testing::FieldsAre(second, HasSubstr("another shard"), true));
}

TEST_F(Pair, GivesUpOnTheThirdFailedLoad) {
  for (int load = 0; load < 3; ++load) {
    EXPECT_TRUE(All<Membership::GiveUp>().empty());
    Say(first, proto::Failed{"No memory."});
    Say(second, proto::Failed{"Its peer left."});
    Pass(seconds(1));
  }
  EXPECT_THAT(All<Membership::GiveUp>().at(0).cause, HasSubstr("Rank 0 (spark0, pid 0)"));
}

TEST_F(Pair, DismissesAWorkerThatWouldFailAgain) {
  Say(second, proto::Failed{"Another checkpoint.", /*permanent=*/true});
  EXPECT_THAT(All<Membership::Dismiss>().at(0),
              testing::FieldsAre(second, "Another checkpoint.", true));
  EXPECT_THAT(view.reason, HasSubstr("1 of 2 workers"));
}

TEST_F(Pair, NeverGivesUpOnceItHasServed) {
  FinishLoading();
  for (int load = 0; load < 5; ++load) {
    Say(first, proto::Failed{"No memory."});
    Pass(seconds(10));
  }
  sparks.fault = [](transport::Transport, int, transport::Measurement& measured) {
    measured.failure = "Silence.";
  };
  Say(first, proto::Failed{"The link broke."});
  Pass(seconds(10));
  EXPECT_THAT(view.reason, HasSubstr("cannot all reach each other"));

  sparks.fault = nullptr;
  least_ranks = 3;
  Leave(first);
  Join(0);
  Pass(seconds(20));
  EXPECT_THAT(view.reason, HasSubstr("It is too large."));

  least_ranks = 2;
  Pass(seconds(11));
  FinishLoading();
  EXPECT_TRUE(All<Membership::Dismiss>().empty());
  EXPECT_EQ(view.phase, Phase::kServing);
  EXPECT_TRUE(All<Membership::GiveUp>().empty());
}

TEST(Membership, GivesUpAtOnceOnAFirstRingThatCannotBe) {
  Cluster uncabled(Sparks(2), {.workers = 2, .transport = transport::Transport::kVerbs});
  for (const int node : {0, 1}) uncabled.Join(node);
  EXPECT_THAT(uncabled.All<Membership::GiveUp>().at(0),
              testing::FieldsAre(HasSubstr("unreachable: spark1"), false, testing::NotNull()));
  EXPECT_TRUE(uncabled.Told<proto::Assignment>().empty());

  Cluster small(Sparks(1), {.workers = 1});
  small.least_ranks = 2;
  small.Join(0);
  EXPECT_THAT(small.All<Membership::GiveUp>().at(0),
              testing::FieldsAre("It is too large.", true, nullptr));
}

}  // namespace
}  // namespace ringlet::coordinator
