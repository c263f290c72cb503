// RunExchange on the middle one of three ranks, whose peers' parts have already arrived.
#include "tests/kernels/pytorch/torch_case.h"

namespace ringlet::kernels {
namespace {

using transport::Schedule;

constexpr int kExchangeParts = 2;

// Part p has slots 3p to 3p + 2, one for each rank.
constexpr int SlotFor(int part, int rank) { return 3 * part + rank; }

// With `gathers`, a rank sends its own values and adds them as they were sent. Otherwise it adds
// them as they are, and sends the sum.
Schedule MiddleSchedule(bool gathers) {
  Schedule schedule{.parts = kExchangeParts};
  for (int part = 0; part < kExchangeParts; ++part) {
    const int first = SlotFor(part, 0);
    const int own = SlotFor(part, 1);
    const int last = SlotFor(part, 2);
    if (gathers) {
      schedule.sums.push_back({part, {Schedule::kOwnData}, own});
      schedule.sums.push_back({part, {first, own, last}, Schedule::kNoSlot, true});
    } else {
      schedule.sums.push_back({part, {first, Schedule::kOwnData, last}, own, true});
    }
  }
  return schedule;
}

class NoMovement final : public transport::Movement {
 public:
  NoMovement(transport::Arena arena, const transport::Exchange& exchange)
      : arena_(arena), exchange_(exchange) {}

  std::byte* Claim(int slot) override { return arena_.At(exchange_.Slot(slot)); }
  const std::byte* Await(int slot) override { return Claim(slot); }
  Duration timeout() const override { return std::chrono::minutes(1); }
  void Begin(const transport::Exchange&) override {}
  void Push() override {}
  void Finish() override {}
  void Carry(const transport::Exchange&) override {}

 private:
  transport::Arena arena_;
  const transport::Exchange& exchange_;
};

void CheckOneExchange(TorchCase& c, transport::Arena arena, uint64_t sequence, transport::Wire wire,
                      const std::string& name, bool gathers) {
  const std::vector<std::byte> sent = c.Host<std::byte>(name + ".sent");
  const int64_t each = std::ssize(sent) / 3;
  const int64_t bytes = BytesOf(wire);
  const Schedule schedule = MiddleSchedule(gathers);
  const transport::Exchange exchange(schedule, sequence, wire, each / bytes);
  NoMovement movement(arena, exchange);
  for (int part = 0; part < kExchangeParts; ++part) {
    for (const int rank : {0, 2}) {
      std::copy_n(&sent[rank * each + exchange.PartBegin(part) * bytes],
                  exchange.PartSize(part) * bytes, movement.Claim(SlotFor(part, rank)));
      arena.Raise(exchange.Flag(SlotFor(part, rank)), sequence);
    }
  }

  const DeviceSpan<std::byte> values = c.Span<std::byte>(name + ".own");
  c.backend.RunExchange(exchange, arena, movement, values.data);
  c.ExpectSame(name + (gathers ? ".gathered" : ".reduced"), c.Fetch(values));

  std::vector<std::byte> published;
  for (int part = 0; part < kExchangeParts; ++part) {
    const int slot = SlotFor(part, 1);
    c.Expect(arena.IsRaised(exchange.Flag(slot), sequence), name + " left a flag lowered");
    std::copy_n(movement.Await(slot), exchange.PartSize(part) * bytes,
                std::back_inserter(published));
  }
  if (!gathers) return c.ExpectSame(name + ".reduced_sent", published);
  c.Expect(std::ranges::equal(published, std::span(sent).subspan(each, each)),
           name + " sent other values than its own");
}

}  // namespace

// A back end takes one arena in its life, so one case has every wire.
void CheckExchange(TorchCase& c) {
  const auto mapping =
      std::make_shared<const Mapping>(Mapping::Shareable(transport::Arena::kBytes));
  c.backend.AttachArena(mapping);
  uint64_t sequence = 0;
  for (const auto& [name, wire] : {std::pair("bf16", transport::Wire::kBf16),
                                   {"f32", transport::Wire::kF32},
                                   {"int64", transport::Wire::kInt64}}) {
    for (const bool gathers : {true, false})
      CheckOneExchange(c, transport::Arena(mapping->data()), ++sequence, wire, name, gathers);
  }
}

}  // namespace ringlet::kernels
