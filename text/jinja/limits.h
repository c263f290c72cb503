#pragma once

#include <cstdint>

namespace ringlet::text::jinja {

// Templates come with checkpoints and conversations with requests, so neither is trusted. These
// leave room for 10,000 messages or 32 MiB of them, and keep the stack under 512 KiB.

inline constexpr int64_t kMaxSourceBytes = 1 << 20;
inline constexpr int64_t kMaxNameBytes = 256;
// Blocks, brackets and chained filters inside one another, as written.
inline constexpr int kMaxNesting = 64;
// Blocks, expressions and macro calls under way at once.
inline constexpr int kMaxEvaluationDepth = 200;
// Lists and dicts inside one another.
inline constexpr int kMaxValueDepth = 128;

// For one rendering.
inline constexpr int64_t kMaxSteps = 50'000'000;
inline constexpr int64_t kMaxWorkBytes = int64_t{4} << 30;  // Written, copied or searched, in all.
inline constexpr int64_t kMaxLiveBytes = 768 << 20;         // Held in values at one time.
inline constexpr int64_t kMaxStringBytes = 128 << 20;       // Also for the output.
inline constexpr int64_t kMaxItems = 4 << 20;               // In one list or dict.
inline constexpr int64_t kMaxRangeItems = 100'000;          // As in Jinja's sandbox.

}  // namespace ringlet::text::jinja
