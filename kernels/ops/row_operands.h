#pragma once

#include <cstdint>

#include "kernels/ops/pool_use.h"
#include "kernels/ops/views.h"
#include "quant/row_format.h"

// The operands of attention over rows that all heads share, and of hyper-connections.
namespace ringlet::kernels {

// What is done to each head of a row, in this order.
struct RowRecipe {
  int64_t head_dim = 0;

  int64_t normed = 0;            // RMSNorm of this many leading channels.
  DeviceSpan<const float> norm;  // Its weight, or empty for none.
  float epsilon = 0;

  // The trailing channels turn in adjacent pairs, one pair for each frequency.
  DeviceSpan<const float> frequencies;
  float rope_scale = 1;
  int32_t position_offset = 0;
  bool inverse_rope = false;

  bool hadamard = false;
  quant::RowFormat rounding;  // Unless it codes no channel, values are rounded as if it held them.
};

// The last few rows of each sequence. Those of the running step are apart until WriteWindow, so
// that a long chunk does not overwrite what its own first tokens need.
struct SlidingWindow {
  quant::RowFormat format;
  int64_t kept = 0;
  std::byte* windows = nullptr;  // [slots, kept]; position p is at p % kept.
  std::byte* fresh = nullptr;    // One for each row of the step.
};

// A row for each `ratio` tokens: [pages, CompressedRowsPerPage(ratio)]. Entry j is made by the
// token at (j + 1) * ratio - 1, which is the first to see it.
struct CompressedKv {
  quant::RowFormat format;
  int64_t ratio = 0;  // 0: there are none.
  std::byte* data = nullptr;
};

// Pools the tokens of an entry by a softmax of their gates, channel by channel.
struct CompressorState {
  SlidingWindow values;  // F32, as are the gates.
  SlidingWindow gates;
  DeviceSpan<const float> bias;  // [ratio, width] for the gates, or empty.
  int64_t ratio = 1;
  // Rows are twice an entry's width. It takes the second halves of its own tokens, and the first
  // halves of the `ratio` before them.
  bool overlap = false;
};

// A row of these is a selection: by rising id, then padded with kNone.
struct ScoredIndex {
  static constexpr int32_t kNone = -1;

  float score = 0;
  int32_t id = kNone;
};

// Scores entry j as the sum over the heads h of weights[h] * max(0, queries[h] . keys[j]).
struct Indexer {
  Matrix<const float> queries;  // [rows, heads * keys.format.width]
  Matrix<const float> weights;  // [rows, heads]
  CompressedKv keys;
  PoolUse pool = PoolUse::kNone;
  Matrix<ScoredIndex> blocks;  // [rows, blocks in the pool]
  int64_t block_size = 1;
};

// The rows that a query attends to. Each is its own key, and its leading channels are its value.
struct MlaKv {
  int64_t width = 0;
  int64_t value_width = 0;
  int64_t window = 0;  // Recent rows, the query's own among them.
  SlidingWindow recent;
  CompressedKv compressed;
  Matrix<const ScoredIndex> selection;  // Of the entries. With no columns, all that it sees.
  int64_t block = 1;  // Rows come in blocks of this many, and each sees what its block's last does.

  constexpr int64_t Viewpoint(int64_t r) const { return r / block * block + block - 1; }
};

// Projects some columns of a matrix into some columns of another.
struct LinearGroup {
  Weight weight;
  int64_t first_input = 0;
  int64_t first_output = 0;
  int64_t carried = 0;  // The next inputs are copied to the next outputs.
};

struct LinearGroups {
  DeviceSpan<const LinearGroup> blocks;
  int64_t most_inputs = 0;  // Of any block's weight, as is the next.
  int64_t most_outputs = 0;
};

// What gives a token's coefficients for n streams: n to read them by, and, unless there are only
// those, n to write the update by and n * n to mix them by, source first.
struct HcWeights {
  int64_t hc_mult = 0;
  DeviceSpan<const float> function;  // [coefficients, streams * hidden]
  DeviceSpan<const float> base;      // [coefficients]
  DeviceSpan<const float> scale;     // One for each kind of coefficient.
  int64_t iterations = 0;
  float epsilon = 0;
  float norm_epsilon = 0;
};

}  // namespace ringlet::kernels
