// What the coordinator decides for workers with GPUs: their memory, and whether they try NCCL.
#include "coordinator/fabric/nccl_order.h"
#include "core/os/scratch_folder.h"
#include "model/checkpoint/checkpoint.h"
#include "model/synth/synth.h"
#include "tests/support/errors.h"

namespace ringlet::coordinator {
namespace {

using testing::ElementsAre;
using testing::Key;
using testing::Pair;
using Use = proto::NcclOrder::Use;

// Rank r is on host hosts[r] and its GPU gpus[r].
struct Workers {
  Workers(const transport::LinkGraph& graph, std::string_view hosts, std::string_view gpus,
          transport::Transport between_hosts = transport::Transport::kTcp,
          bool switchless = false) {
    for (int rank = 0; rank < graph.ranks(); ++rank) {
      hellos.push_back({.host_id = {hosts[rank]},
                        .pid = rank,
                        .memory_bytes = kGiB,
                        .gpu = proto::Hello::Gpu{.id = {gpus[rank]}, .memory_bytes = 30 * kGiB}});
      transport::Wiring& wiring = wirings.emplace_back();
      for (const Rank peer : graph.Neighbours(Rank{rank})) {
        wiring.peers.push_back(
            {.rank = peer,
             .transport =
                 hosts[Index(peer)] == hosts[rank] ? transport::Transport::kShm : between_hosts,
             .rails = {{.device = fmt::format("mlx{}", switchless ? Index(peer) : 0)}}});
      }
    }
  }

  proto::NcclOrder Order(const RingOptions& options = {}, size_t rank = 0) const {
    return NcclOrderFor(options, hellos, wirings, rank);
  }

  std::vector<proto::Hello> hellos;
  std::vector<transport::Wiring> wirings;
};

const transport::LinkGraph kMesh = transport::LinkGraph::Mesh(3);

TEST(NcclOrder, ItComesAfterVerbsAndBeforeTheRest) {
  EXPECT_EQ(Workers(kMesh, "abc", "000", transport::Transport::kVerbs).Order().use, Use::kNo);
  EXPECT_EQ(Workers(kMesh, "abc", "000", transport::Transport::kUcx).Order().use, Use::kTry);
  EXPECT_EQ(Workers(kMesh, "abc", "000", transport::Transport::kTcp).Order().use, Use::kTry);
  EXPECT_THAT(Workers(kMesh, "abc", "000").Order().settings, ElementsAre());
}

TEST(NcclOrder, GpusThatShareAHostUseItAndWorkersThatShareAGpuDoNot) {
  EXPECT_EQ(Workers(kMesh, "aaa", "012").Order().use, Use::kTry);
  EXPECT_EQ(Workers(kMesh, "aab", "010", transport::Transport::kVerbs).Order().use, Use::kTry);
  EXPECT_EQ(Workers(kMesh, "aaa", "010").Order().use, Use::kNo);
  EXPECT_EQ(Workers(transport::LinkGraph(1), "a", "0").Order({.nccl = true}).use, Use::kNo);
}

TEST(NcclOrder, ATransportThatIsNamedIsNotReplaced) {
  EXPECT_EQ(Workers(kMesh, "aaa", "012").Order({.transport = transport::Transport::kShm}).use,
            Use::kNo);
  EXPECT_EQ(Workers(kMesh, "abc", "000", transport::Transport::kVerbs).Order({.nccl = true}).use,
            Use::kRequired);
  const Workers sharing(kMesh, "aaa", "000");
  EXPECT_NE(sharing.Order({.nccl = true}, 0).settings.at("NCCL_HOSTID"),
            sharing.Order({.nccl = true}, 1).settings.at("NCCL_HOSTID"));
}

TEST(NcclOrder, ASwitchlessRingNeedsSettingsAndANewVersion) {
  const proto::NcclOrder three =
      Workers(kMesh, "abc", "000", transport::Transport::kUcx, true).Order();
  EXPECT_EQ(three.least_version, 23007);
  EXPECT_THAT(three.settings,
              ElementsAre(Pair("NCCL_IB_MERGE_NICS", "0"),
                          Pair("NCCL_IB_SUBNET_AWARE_ROUTING", "1"), Key("NCCL_NET_PLUGIN")));
  EXPECT_EQ(Workers(transport::LinkGraph::Ring(4), "abcd", "0000", transport::Transport::kUcx, true)
                .Order()
                .settings.at("NCCL_ALGO"),
            "Ring");
}

TEST(NcclOrder, ItGetsATrafficClassThatIsGiven) {
  EXPECT_THAT(Workers(kMesh, "abc", "000").Order({.traffic_class = 162}).settings,
              ElementsAre(Pair("NCCL_IB_TC", "162")));
}

TEST(Watchdog, OneDisplayShortensEveryRanksWaits) {
  Workers workers(kMesh, "aaa", "012");
  const auto timeout = [&](const RingOptions& options) {
    return AdmitForBench({}, options, workers.hellos, workers.wirings).assignments[0].wait_timeout;
  };
  EXPECT_EQ(timeout({}), std::chrono::seconds(30));
  workers.hellos[2].gpu->has_watchdog = true;
  EXPECT_EQ(timeout({}), std::chrono::seconds(5));
  EXPECT_EQ(timeout({.link_timeout = std::chrono::seconds(2)}), std::chrono::seconds(2));
}

TEST(NcclOrder, ALineCannotHaveIt) {
  const Workers line(transport::LinkGraph::Line(3), "abc", "000");
  EXPECT_EQ(line.Order().use, Use::kNo);
  EXPECT_THAT(line.Order().passed_over, testing::HasSubstr("closed ring"));
  EXPECT_THAT([&] { line.Order({.nccl = true}); }, FailsWith("closed ring", "--transport"));
}

TEST(GpuMemory, WorkersShareTheirGpuAndLeaveRoomForCuda) {
  const ScratchFolder folder;
  model::WriteSyntheticModel(model::SynthPreset("tiny-moe"), 1, folder.path());
  const Workers workers(kMesh, "aaa", "010");
  const Admitted admitted =
      AdmitForModel(model::DescribeFolder(folder.path()), {}, {}, workers.hellos, workers.wirings);
  EXPECT_EQ(admitted.plan.ranks[0].memory_bytes, 13 * kGiB);
  EXPECT_EQ(admitted.plan.ranks[1].memory_bytes, 27 * kGiB);
  EXPECT_TRUE(admitted.assignments[2].on_gpu);
}

TEST(GpuMemory, ARefusalNamesTheDriversPoolsWhereTheyAreOn) {
  const ScratchFolder folder;
  model::WriteSyntheticModel(model::SynthPreset("tiny-moe"), 1, folder.path());
  Workers workers(kMesh, "abc", "000");
  for (proto::Hello& hello : workers.hellos) hello.gpu->memory_bytes = 2 * kGiB + kMiB;
  const auto admit = [&] {
    AdmitForModel(model::DescribeFolder(folder.path()), {}, {}, workers.hellos, workers.wirings);
  };
  EXPECT_THAT(admit, testing::ThrowsMessage<InputError>(testing::EndsWith("more memory.")));
  workers.hellos[1].host_name = "spark-b";
  workers.hellos[1].gpu->pools_memory = true;
  EXPECT_THAT(admit, FailsWith("on spark-b", "NVreg_EnableSystemMemoryPools=0"));
}

TEST(Bursts, AreOnUnaskedOnlyWhereNoCoreIsSpare) {
  const ScratchFolder folder;
  model::WriteSyntheticModel(model::SynthPreset("tiny-moe"), 1, folder.path());
  const auto burst = [&](int32_t cores, const RingOptions& options) {
    Workers workers(kMesh, "abb", "001");
    for (proto::Hello& hello : workers.hellos) hello.cores = cores;
    return AdmitForModel(model::DescribeFolder(folder.path()), {}, options, workers.hellos,
                         workers.wirings)
        .burst;
  };
  EXPECT_EQ(burst(5, {}), Duration{});
  EXPECT_GT(burst(4, {}), Duration{});
  EXPECT_EQ(burst(4, {.burst = Duration{}}), Duration{});
}

}  // namespace
}  // namespace ringlet::coordinator
