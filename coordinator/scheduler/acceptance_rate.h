#pragma once

#include <cstdint>

#include "core/speculation.h"

namespace ringlet::coordinator {

// How a sequence's drafts have fared of late, and so how many are worth their rows.
class AcceptanceRate {
 public:
  // `load` is the rows that the step has without drafts.
  int32_t DraftsWorthTrying(int32_t most, int64_t load) const {
    // What one more row costs, as a share of what the step pays for each of those.
    const double rows = kRowCost * static_cast<double>(load);
    const double price = rows / (1 + rows);
    const double chance = (hits_ + kFirstGuess) / (hits_ + misses_ + 1);
    int32_t drafts = 0;
    double reached = chance;
    for (; drafts < most && reached > price; ++drafts) reached *= chance;
    return drafts;
  }

  // For every decode step. A sequence that is allowed no drafts forgets why, and so tries again.
  void Record(int32_t allowed, const Acceptance& acceptance) {
    if (allowed > 0 && acceptance.drafted == 0) return;
    hits_ = hits_ * kMemory + acceptance.accepted;
    misses_ = misses_ * kMemory + (acceptance.accepted < acceptance.drafted ? 1 : 0);
  }

 private:
  static constexpr double kRowCost = 0.25;  // Beside that of reading the weights once.
  static constexpr double kFirstGuess = 0.95;
  static constexpr double kMemory = 0.9;

  double hits_ = 0;
  double misses_ = 0;
};

}  // namespace ringlet::coordinator
