#include "transport/schedule/exchange.h"

#include "core/error.h"

namespace ringlet::transport {
namespace {

// Gathering sends a message to every peer. Up to this many bytes in all, the hops that it saves
// are worth more than the bytes that it costs.
constexpr int64_t kMaxGatherBytes = 256 * kKiB;

// Long enough to pay for a send, and short enough to stay in cache between being written and sent.
constexpr int64_t kPartBytes = 256 * kKiB;

}  // namespace

ExchangeSeries::ExchangeSeries(const LinkGraph& graph, Rank self, Arena arena,
                               uint64_t first_sequence)
    : arena_(arena), next_sequence_(first_sequence) {
  const int ranks = graph.ranks();
  // Two ranks have no relay to overlap with, and no second way round.
  const int waves = ranks > 2 ? 2 : 1;
  tiers_.push_back({kMaxGatherBytes / std::max(1, ranks - 1), GatherSchedule(graph, self)});
  tiers_.push_back({std::min(Arena::kMaxMessageBytes, kPartBytes * waves * ranks),
                    ScatterSchedule(graph, self, waves)});
  for (const auto& [max_bytes, schedule] : tiers_) {
    const auto slots = static_cast<int>(schedule.filled_by.size());
    const Exchange longest(schedule, 0, Wire::kBf16, max_bytes / 2);
    RINGLET_CHECK(slots <= Arena::kMaxSlots);
    RINGLET_CHECK(longest.Slot(slots) - longest.Slot(0) <= Arena::kHalfBytes);
  }
  for (int64_t flag = Arena::kFlagsOffset; flag < Arena::kSlotsOffset; flag += Arena::kLineBytes) {
    arena.Raise(flag, first_sequence - 1);
  }
}

Exchange ExchangeSeries::Next(Wire wire, int64_t elements) {
  const auto tier = std::find_if(tiers_.begin(), tiers_.end(), [&](const Tier& candidate) {
    return elements * BytesOf(wire) <= candidate.max_bytes;
  });
  RINGLET_CHECK(elements > 0 && tier != tiers_.end());
  return {tier->schedule, next_sequence_++, wire, elements};
}

}  // namespace ringlet::transport
