#include "transport/probe.h"

#include <algorithm>
#include <fstream>

#include "core/error.h"
#include "core/hash.h"
#include "transport/connect.h"

namespace ringlet::transport {
namespace {

// Small packets get through a path whose MTU is wrong, so a probe needs large ones too.
constexpr int64_t kSmallWords = 8;
constexpr int kSmallSwaps = 15;
constexpr int64_t kLargeWords = kMiB / 8;
constexpr int kLargeSwaps = 4;
// A NIC that reorders its writes lets a flag overtake its bytes only now and then.
constexpr int64_t kOrderedWords = 16 * kKiB / 8;
constexpr int kOrderedSwaps = 200;

class WrongBytes : public Error {
 public:
  using Error::Error;
};

int64_t ReceiveErrors(const Wiring::Peer& peer) {
  int64_t count = 0;
  if (peer.rails.empty()) return count;
  std::ifstream("/sys/class/net/" + peer.rails.front().interface + "/statistics/rx_errors") >>
      count;
  return count;
}

class Prober {
 public:
  Prober(const Wiring& wiring, const Listeners& listeners, RegisteredArena& arena,
         const AbortSignal& abort)
      : wiring_(wiring),
        arena_(arena.Renew()),
        schedule_(GatherSchedule(wiring.graph, wiring.self)),
        mover_(wiring, arena_, Connect(wiring, listeners, arena, abort), abort) {}

  // Swaps new bytes each time, and reads them as soon as their flag is up, last ones first.
  void Check(int64_t words, int swaps) {
    for (int swap = 0; swap < swaps; ++swap) {
      const Exchange exchange(schedule_, next_sequence_++, Wire::kInt64, words);
      for (int64_t i = 0; i < words; ++i) Words(exchange, own_)[i] = Pattern(exchange, own_, i);
      SendAndAwait(exchange);
      int64_t last = words - 1;
      while (last >= 0 && Words(exchange, theirs_)[last] == Pattern(exchange, theirs_, last))
        --last;
      mover_.Finish();
      if (last >= 0)
        throw WrongBytes("Byte {} of {} was wrong when its flag arrived.", 8 * last, 8 * words);
    }
  }

  // Sorted times of swapping `words`, after a checked swap through each half of the arena.
  std::vector<double> Time(int64_t words, int swaps) {
    Check(words, 2);
    std::vector<double> seconds;
    for (int i = 0; i < swaps; ++i) {
      const TimePoint start = Clock::now();
      const Exchange exchange(schedule_, next_sequence_++, Wire::kInt64, words);
      SendAndAwait(exchange);
      mover_.Finish();
      seconds.push_back(SecondsSince(start));
    }
    std::sort(seconds.begin(), seconds.end());
    return seconds;
  }

 private:
  int SlotOf(Rank rank) const { return schedule_.sums.back().addends[Index(rank)]; }
  uint64_t Pattern(const Exchange& exchange, int slot, int64_t i) const {
    return Mix(wiring_.epoch_key + slot, (exchange.sequence() << 32) + i);
  }
  uint64_t* Words(const Exchange& exchange, int slot) const {
    return reinterpret_cast<uint64_t*>(arena_.At(exchange.Slot(slot)));
  }

  void SendAndAwait(const Exchange& exchange) {
    mover_.Begin(exchange);
    arena_.Raise(exchange.Flag(own_), exchange.sequence());
    mover_.Push();
    mover_.Await(theirs_);
  }

  const Wiring& wiring_;
  Arena arena_;
  Schedule schedule_;
  int own_ = SlotOf(wiring_.self);
  int theirs_ = SlotOf(wiring_.peers.front().rank);
  Mover mover_;
  uint64_t next_sequence_ = 1;
};

}  // namespace

Measurement ProbeLink(const Wiring& wiring, const Listeners& listeners, RegisteredArena& arena,
                      const AbortSignal& abort) {
  Measurement measured;
  const int64_t errors_before = ReceiveErrors(wiring.peers.at(0));
  try {
    Prober prober(wiring, listeners, arena, abort);
    measured.latency_seconds = prober.Time(kSmallWords, kSmallSwaps)[kSmallSwaps / 2];
    // The slower of the middle two: one swap can be quick only because the one before was late.
    measured.bytes_per_second =
        8 * kLargeWords / prober.Time(kLargeWords, kLargeSwaps)[kLargeSwaps / 2];
    // On the other links it is a processor that raises the flag, once it has the bytes.
    if (wiring.peers.front().transport == Transport::kVerbs)
      prober.Check(kOrderedWords, kOrderedSwaps);
  } catch (const Error& error) {
    abort.Check();
    measured.failure = error.what();
    measured.wrong_bytes = dynamic_cast<const WrongBytes*>(&error) != nullptr;
    if (measured.latency_seconds > 0) measured.failure += " Small messages had passed.";
  }
  measured.receive_errors = ReceiveErrors(wiring.peers.front()) - errors_before;
  return measured;
}

}  // namespace ringlet::transport
