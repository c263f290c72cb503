#pragma once

#include <optional>
#include <span>
#include <vector>

#include "transport/wiring.h"
#include "worker/collective/collective.h"

// Before they load, the ranks tell each other who has the checkpoint.
namespace ringlet::worker {

enum class Stock : int64_t {
  kCheckpoint,
  kOwnShard,  // In memory or on disk.
  kNothing,
};

struct RollCallAnswer {
  Stock stock = Stock::kNothing;
  uint64_t dials = 0;  // A bit for each rank that it can ask.
};

// By rank. Every rank must call it.
std::vector<RollCallAnswer> CallRoll(Stock own, const transport::Wiring& wiring,
                                     kernels::Device& device, Collective& collective);

// One rank's part in passing the weights round.
struct SupplyRole {
  bool needed = false;           // Some rank has no checkpoint.
  bool source = false;           // It has the checkpoint, or is to download it.
  std::optional<Rank> upstream;  // Or else its neighbour on a shortest path to a source, if any.
};

// Of the ranks that have nothing and can reach no source, the first becomes one.
SupplyRole RoleOf(Rank rank, std::span<const RollCallAnswer> answers);

}  // namespace ringlet::worker
