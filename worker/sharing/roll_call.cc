#include "worker/sharing/roll_call.h"

#include <algorithm>
#include <deque>

namespace ringlet::worker {

std::vector<RollCallAnswer> CallRoll(Stock own, const transport::Wiring& wiring,
                                     kernels::Device& device, Collective& collective) {
  static_assert(kMaxRanks <= 64 && sizeof(RollCallAnswer) == 2 * sizeof(int64_t));
  std::vector<RollCallAnswer> answers(collective.ranks(), {Stock{0}});
  RollCallAnswer& answer = answers[Index(wiring.self)] = {own};
  for (const transport::Wiring::Peer& peer : wiring.peers) {
    if (!peer.doors.empty()) answer.dials |= uint64_t{1} << Index(peer.rank);
  }
  const DeviceSpan<RollCallAnswer> all = device.Store<RollCallAnswer>(answers);
  collective.AllReduce(DeviceSpan<int64_t>{reinterpret_cast<int64_t*>(all.data), 2 * all.size});
  device.Synchronize();  // If it throws, no download is left to write to `answers`.
  device.Download(answers.data(), all);
  device.Synchronize();
  return answers;
}

SupplyRole RoleOf(Rank rank, std::span<const RollCallAnswer> answers) {
  std::vector<SupplyRole> roles(answers.size());
  const auto supplied = [&](size_t r) { return roles[r].source || roles[r].upstream; };
  std::deque<size_t> frontier;
  const auto spread = [&] {
    for (; !frontier.empty(); frontier.pop_front()) {
      for (size_t r = 0; r < answers.size(); ++r) {
        if (supplied(r) || (answers[r].dials >> frontier.front() & 1) == 0) continue;
        roles[r].upstream = Rank{static_cast<int>(frontier.front())};
        frontier.push_back(r);
      }
    }
  };
  for (const Stock stock : {Stock::kCheckpoint, Stock::kNothing}) {
    for (size_t r = 0; r < answers.size(); ++r) {
      if (answers[r].stock != stock || supplied(r)) continue;
      roles[r].source = true;
      frontier.push_back(r);
      if (stock == Stock::kNothing) spread();
    }
    spread();
  }
  SupplyRole role = roles[Index(rank)];
  role.needed = std::ranges::any_of(
      answers, [](const RollCallAnswer& answer) { return answer.stock != Stock::kCheckpoint; });
  return role;
}

}  // namespace ringlet::worker
