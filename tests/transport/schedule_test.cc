#include "transport/schedule/schedule.h"

#include <deque>
#include <map>

#include <gtest/gtest.h>

#include "core/os/mapping.h"
#include "tests/support/draw.h"
#include "transport/schedule/exchange.h"
#include "transport/verbs/send_ledger.h"

namespace ringlet::transport {
namespace {

constexpr std::array kShapes = {LinkGraph::Mesh, LinkGraph::Ring, LinkGraph::Line};
// Building every rank's schedule takes time as the fourth power of their number.
constexpr int kManyRanks = 17;

// By rank. No waves stands for the gather.
std::vector<Schedule> SchedulesOf(const LinkGraph& graph, int waves) {
  std::vector<Schedule> schedules(graph.ranks());
  for (int rank = 0; rank < graph.ranks(); ++rank) {
    schedules[rank] =
        waves == 0 ? GatherSchedule(graph, Rank{rank}) : ScatterSchedule(graph, Rank{rank}, waves);
  }
  return schedules;
}

// Runs schedules on sets of ranks in place of numbers.
class Rehearsal {
 public:
  Rehearsal(const LinkGraph& graph, int waves)
      : graph_(graph), schedules_(SchedulesOf(graph, waves)), states_(graph.ranks()) {}

  void Run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int rank = 0; rank < graph_.ranks(); ++rank) {
        while (TrySum(rank)) moved = true;
      }
    }
    for (int rank = 0; rank < graph_.ranks(); ++rank) {
      const State& state = states_[rank];
      ASSERT_EQ(state.next_sum, schedules_[rank].sums.size()) << "deadlock";
      ASSERT_EQ(state.slots.size(), schedules_[rank].filled_by.size());
      ASSERT_EQ(std::ssize(state.kept), schedules_[rank].parts);
      for (const auto& [part, ranks] : state.kept) ASSERT_EQ(ranks.count(), states_.size());
    }
  }

 private:
  using Ranks = std::bitset<kMaxRanks>;
  struct Content {
    int part;
    Ranks ranks;
  };
  struct State {
    size_t next_sum = 0;
    std::map<int, Content> slots;
    std::map<int, Ranks> kept;  // By part.
  };

  bool TrySum(int rank) {
    State& state = states_[rank];
    if (state.next_sum == schedules_[rank].sums.size()) return false;
    const Schedule::Sum& sum = schedules_[rank].sums[state.next_sum];
    Ranks total;
    for (const int slot : sum.addends) {
      const bool own = slot == Schedule::kOwnData;
      if (!own && !state.slots.contains(slot)) return false;
      const Content addend = own ? Content{sum.part, Ranks().set(rank)} : state.slots[slot];
      EXPECT_FALSE(own && state.kept.contains(sum.part)) << "own values were overwritten";
      EXPECT_EQ(addend.part, sum.part);
      EXPECT_TRUE((total & addend.ranks).none()) << "a rank is counted twice";
      total |= addend.ranks;
    }
    ++state.next_sum;
    if (sum.keep) state.kept[sum.part] = total;
    if (sum.publish != Schedule::kNoSlot) Fill(rank, sum.publish, Rank{rank}, {sum.part, total});
    return true;
  }

  void Fill(int rank, int slot, Rank by, Content content) {
    ASSERT_EQ(schedules_[rank].filled_by.at(slot), by);
    ASSERT_TRUE(states_[rank].slots.emplace(slot, content).second) << "a slot is filled twice";
    for (const Schedule::Transfer& transfer : schedules_[rank].transfers) {
      if (transfer.slot != slot) continue;
      const std::vector<Rank> neighbours = graph_.Neighbours(Rank{rank});
      ASSERT_EQ(std::count(neighbours.begin(), neighbours.end(), transfer.to), 1);
      ASSERT_EQ(transfer.part, content.part);
      Fill(Index(transfer.to), transfer.to_slot, Rank{rank}, content);
    }
  }

  LinkGraph graph_;
  std::vector<Schedule> schedules_;
  std::vector<State> states_;
};

TEST(Schedules, BringEveryRankEachValueOnceThroughNeighbours) {
  for (const auto shape : kShapes) {
    for (int ranks = 1; ranks <= kManyRanks; ++ranks) {
      for (const int waves : {0, 1, 2}) {
        SCOPED_TRACE(testing::Message() << ranks << " ranks, " << waves << " waves");
        Rehearsal(shape(ranks), waves).Run();
        if (HasFailure()) return;
      }
    }
    Rehearsal(shape(kMaxRanks), 0).Run();
  }
  Rehearsal(LinkGraph::Ring(kMaxRanks), 2).Run();
}

// The least that any all-reduce sends is 2 (ranks - 1) / ranks of the message from each rank.
TEST(Schedules, LoadARingEvenlyBothWaysWithNoByteToSpare) {
  constexpr int kWaves = 2;
  for (int ranks = 3; ranks <= kManyRanks; ++ranks) {
    for (const Schedule& schedule : SchedulesOf(LinkGraph::Ring(ranks), kWaves)) {
      std::map<Rank, int> parts_sent;
      for (const Schedule::Transfer& transfer : schedule.transfers) ++parts_sent[transfer.to];
      ASSERT_EQ(parts_sent.size(), 2U);
      for (const auto& [to, parts] : parts_sent) ASSERT_EQ(parts, kWaves * (ranks - 1)) << ranks;
    }
  }
}

TEST(Exchanges, StayWithinTheirHalfOfTheArenaAndCoverTheMessage) {
  const Mapping memory = Mapping::Shareable(Arena::kBytes);
  for (const auto shape : kShapes) {
    for (int ranks = 1; ranks <= kMaxRanks; ++ranks) {
      ExchangeSeries series(shape(ranks), Rank{ranks / 2}, Arena(memory.data()));
      for (const Wire wire : {Wire::kBf16, Wire::kF32, Wire::kInt64}) {
        for (int64_t n = series.MaxElements(wire); n > 0; n = n * 7 / 8) {
          const Exchange exchange = series.Next(wire, n);
          const auto slots = static_cast<int>(exchange.schedule().filled_by.size());
          const int64_t half = Arena::kSlotsOffset + exchange.sequence() % 2 * Arena::kHalfBytes;
          ASSERT_GE(exchange.Slot(0), half);
          ASSERT_LE(exchange.Slot(slots), half + Arena::kHalfBytes);
          ASSERT_LT(exchange.Flag(slots - 1), Arena::kSlotsOffset);
          ASSERT_EQ(exchange.PartBegin(exchange.schedule().parts), n);
        }
      }
    }
  }
}

// The model is a device's queue: a request leaves only when a signalled one at or behind it is
// polled.
TEST(SendLedger, NeitherOverflowsNorStarves) {
  EXPECT_TRUE(rc::check([] {
    SendLedger ledger(OneOf<uint64_t>({0, uint64_t{1} << 32}) - Between(0, 300));
    std::deque<SendLedger::Entry> queue;
    const auto poll = [&] {
      const auto done =
          std::find_if(queue.begin(), queue.end(), [](auto e) { return e.signalled; });
      if (done == queue.end()) return false;
      ledger.Complete(done->id);
      queue.erase(queue.begin(), done + 1);
      return true;
    };
    const auto make_room = [&](uint64_t requests) {
      for (;;) {
        RC_ASSERT(ledger.HasRoomFor(requests) == (queue.size() + requests <= SendLedger::kDepth));
        if (ledger.HasRoomFor(requests)) return;
        RC_ASSERT(poll());
      }
    };
    const int64_t seed = Between(0, 1 << 20);
    const int64_t poll_every = Between(1, 300);
    for (int64_t i = Between(0, 1000); i > 0; --i) {
      const uint64_t chain = 1 + Mix(seed, i) % SendLedger::kLongestChain;
      make_room(chain);
      queue.insert(queue.end(), chain - 1, {0, false});
      queue.push_back(ledger.Post(chain));
      if (i % poll_every == 0) poll();
      RC_ASSERT(ledger.idle() == queue.empty());
    }
    make_room(1);
    queue.push_back(ledger.Post(1, /*must_signal=*/true));
    while (poll()) {
    }
    RC_ASSERT(ledger.idle());
  }));
}

}  // namespace
}  // namespace ringlet::transport
