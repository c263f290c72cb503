#pragma once

#include <cstdint>

// Sizes that the planner and every back end must agree on.
namespace ringlet::inline core {

// Tokens in a page of the KV cache.
inline constexpr int64_t kPageTokens = 64;

// A back end may store a matrix, or a cached value, with its outputs rounded up to this many.
inline constexpr int64_t kPanelRows = 16;

// The units in which the planner splits an expert's channels and the vocabulary.
inline constexpr int64_t kChannelUnit = 32;
inline constexpr int64_t kVocabularyUnit = 128;

// Exact mode sums an expert's channels in cells of this many, which every format's blocks divide.
inline constexpr int64_t kExpertCell = 128;
// The most cells that one of its sums can take without wrapping.
inline constexpr int64_t kMaxCells = 1 << 13;

// How many tokens can be rolled back in a model with sliding-window attention.
inline constexpr int64_t kMaxRollback = 16;

// The rows of a window's circular buffer, so that the last `needed` survive a rollback.
constexpr int64_t WindowRows(int64_t needed) { return needed + kMaxRollback; }

// A compressed KV row stands for `ratio` tokens, and lies in the page of the last of them.
constexpr int64_t CompressedRowsPerPage(int64_t ratio) {
  return static_cast<uint32_t>(kPageTokens + ratio - 1) / static_cast<uint32_t>(ratio);
}

// The most copies of the residual in a model with hyper-connections.
inline constexpr int64_t kMaxHcMult = 8;

// The most entries of a residual that is mixed by depth.
inline constexpr int64_t kMaxDepthEntries = 32;

// Rows whose logits exist at one time. A step with more takes several passes over the head.
inline constexpr int64_t kLogitRows = 64;

}  // namespace ringlet::inline core
