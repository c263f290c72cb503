#pragma once

#include <cstdint>

#include "core/tiles.h"

namespace ringlet::inline core {

// With the token that they follow, all can be taken back.
inline constexpr int32_t kMaxDrafts = kMaxRollback - 1;

// How a ring guesses at the next tokens of a sequence, so as to verify several in one step.
struct Speculation {
  enum class Method { kNone, kNgram, kDspark };

  Method method = Method::kNone;
  int32_t max_drafts = 0;  // For one sequence in one step.
  // kNgram looks for an earlier place that ends with this many of the sequence's last tokens.
  int32_t shortest_match = 0;
  int32_t longest_match = 0;

  bool needs_drafter() const { return method == Method::kDspark; }
  bool operator==(const Speculation&) const = default;
};

// What came of one run's drafts. The accepted ones are the first.
struct Acceptance {
  int32_t drafted = 0;
  int32_t accepted = 0;

  bool operator==(const Acceptance&) const = default;
};

}  // namespace ringlet::inline core
