#pragma once

#include <cstdint>

#include "core/tiles.h"

namespace ringlet::inline core {

// The draft tokens and the token that they follow must fit in one rollback.
inline constexpr int32_t kMaxDrafts = kMaxRollback - 1;

// Speculative decoding: how a ring drafts a sequence's next tokens, to verify several in one step.
struct Speculation {
  enum class Method { kNone, kNgram, kDspark, kMtp };

  Method method = Method::kNone;
  int32_t max_drafts = 0;  // For one sequence in one step.
  // For kNgram (prompt lookup): the lengths of the suffixes that it searches the sequence for.
  int32_t shortest_match = 0;
  int32_t longest_match = 0;

  bool needs_drafter() const { return method == Method::kDspark || method == Method::kMtp; }
  bool operator==(const Speculation&) const = default;
};

// Counts of one run's draft tokens. The accepted ones are a prefix of the drafted.
struct Acceptance {
  int32_t drafted = 0;
  int32_t accepted = 0;

  bool operator==(const Acceptance&) const = default;
};

}  // namespace ringlet::inline core
