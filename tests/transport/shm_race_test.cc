// ThreadSanitizer takes two mappings of one file for different memory, so it sees no race across
// the links that Connect makes. Here each link writes through the peer's own mapping.

#include <sys/socket.h>

#include <array>

#include "kernels/cpu/cpu_backend.h"
#include "tests/worker/local_ring.h"
#include "transport/shm_link.h"

namespace ringlet::transport {
namespace {

void ExchangeOver(const LinkGraph& graph) {
  const int ranks = graph.ranks();
  worker::LocalRanks local(graph, Transport::kShm);
  std::vector<std::shared_ptr<Mapping>> memory;
  std::deque<ExchangeSeries> series;
  std::vector<Links> links(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    memory.push_back(std::make_shared<Mapping>(Mapping::Shareable(Arena::kBytes)));
    series.emplace_back(graph, Rank{rank}, Arena(memory[rank]->data()), ~uint64_t{9});
    links[rank].resize(ranks);
  }
  const auto link = [&](int from, int to, int socket) {
    links[from][to] =
        MakeShmLink(Descriptor(socket), series[from].arena(), {memory[to], memory[to]->data()});
  };
  for (int a = 0; a < ranks; ++a) {
    for (const Rank b : graph.Neighbours(Rank{a})) {
      if (Index(b) < a) continue;
      std::array<int, 2> ends = {};
      ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
      link(a, Index(b), ends[0]);
      link(Index(b), a, ends[1]);
    }
  }

  const std::string errors = local.Run([&](int rank) {
    kernels::CpuBackend backend(1);
    const Arena arena = series[rank].arena();
    Mover mover(local.wirings[rank], arena, std::move(links[rank]), local.abort);
    // An odd count, so that each length meets both halves, after a different layout.
    const int64_t longest = series[rank].MaxElements(Wire::kInt64);
    const std::array<int64_t, 7> lengths = {1, 40'000, 17, 1, longest, 2'500, 300};
    for (int round = 0; round < 42; ++round) {
      // The others fall asleep, and must be woken.
      if (round % 5 == rank) std::this_thread::sleep_for(std::chrono::milliseconds(3));
      std::vector<int64_t> values(lengths[round % lengths.size()], int64_t{round + 1} << rank);
      backend.RunExchange(series[rank].Next(Wire::kInt64, std::ssize(values)), arena, mover,
                          values.data());
      EXPECT_EQ(std::count(values.begin(), values.end(), (round + 1) * ((1 << ranks) - 1)),
                std::ssize(values));
    }
  });
  EXPECT_EQ(errors, "");
}

TEST(SharedMemory, HasNoRaceBetweenTwoRanks) { ExchangeOver(LinkGraph::Mesh(2)); }
TEST(SharedMemory, HasNoRaceOnAMesh) { ExchangeOver(LinkGraph::Mesh(3)); }
TEST(SharedMemory, HasNoRaceThroughRelays) {
  ExchangeOver(LinkGraph::Ring(5));
  ExchangeOver(LinkGraph::Line(4));
}

}  // namespace
}  // namespace ringlet::transport
