#pragma once

#include <cstdint>

#include "kernels/ops/op.h"
#include "kernels/ops/rows.h"
#include "kernels/ops/views.h"
#include "quant/row_format.h"

namespace ringlet::kernels {

// What is done to each head of a row, in this order.
struct RowRecipe {
  // Which channels RoPE turns, a pair for each frequency.
  enum class Pairs { kLastAdjacent, kFirstAdjacent, kFirstHalves };

  int64_t head_dim = 0;

  int64_t normed = 0;            // RMSNorm of this many leading channels.
  DeviceSpan<const float> norm;  // Its weight, or empty for none.
  float epsilon = 0;

  DeviceSpan<const float> frequencies;  // Of RoPE.
  float rope_scale = 1;
  int32_t position_offset = 0;
  bool inverse_rope = false;

  bool hadamard = false;
  quant::RowFormat rounding;  // Unless it codes no channel, values are rounded as if it held them.
  Pairs pairs = Pairs::kLastAdjacent;
  DeviceSpan<const float> norm_bias;  // Unless it is empty, the norm is a LayerNorm.
};

// The last few rows of each sequence. Those of the running step are apart until WriteWindow, so
// that a long chunk does not overwrite what its own first tokens need.
struct SlidingWindow {
  quant::RowFormat format;
  int64_t kept = 0;
  std::byte* windows = nullptr;  // [slots, kept]; position p is at p % kept.
  std::byte* fresh = nullptr;    // One for each row of the step.
};

// A KV row for each `ratio` tokens: [pages, CompressedRowsPerPage(ratio)]. Row j is made by the
// token at (j + 1) * ratio - 1, which is the first to see it. MLA's latents have a ratio of 1.
struct CompressedKv {
  quant::RowFormat format;
  int64_t ratio = 0;  // 0: there are none.
  std::byte* data = nullptr;
};

// A compressor pools the tokens of a KV row by a softmax of their gates, channel by channel.
struct CompressorState {
  SlidingWindow values;          // F32, as are the gates.
  SlidingWindow gates;           // With no width, the tokens weigh the same.
  DeviceSpan<const float> bias;  // [ratio, width] for the gates, or empty.
  int64_t ratio = 1;
  // Values are twice as wide as a KV row. It takes the second halves of its own tokens, and the
  // first halves of the `ratio` before them.
  bool overlap = false;
};

// Some bytes of what a slot keeps, and their place in one of a snapshot's pages.
struct SnapshotPiece {
  std::byte* in_first_slot = nullptr;
  int64_t slot_stride = 0;
  std::byte* in_first_page = nullptr;
  int64_t page_stride = 0;
  int64_t page = 0;  // An index into the snapshot's pages.
  int64_t bytes = 0;
};

// From the slot to the pages or, with `restore`, back.
struct SnapshotCopy {
  int64_t slot = 0;
  DeviceSpan<const int32_t> pages;
  bool restore = false;
  // Unless it is null, nothing is copied if it differs from `at_length`.
  const int32_t* length = nullptr;
  int32_t at_length = 0;
};

// What fills the KV cache. Each matrix has the first rows of the step, and `pages` is the block
// table.
struct KvCacheOps : virtual OpTable {
  // Stores keys and values [rows, cache.heads * cache.format.width] at the rows' positions.
  Op<void(Matrix<const float> keys, Matrix<const float> values, DeviceSpan<const TokenRow> rows,
          Matrix<const int32_t> pages, const KvCache& cache)>
      WriteKvCache{this, "WriteKvCache"};

  // In place.
  Op<void(Matrix<float> x, const RowRecipe& recipe, DeviceSpan<const TokenRow> rows)> PrepareRows{
      this, "PrepareRows"};

  Op<void(Matrix<const float> x, const quant::RowFormat& format, std::byte* packed)> QuantizeRows{
      this, "QuantizeRows"};
  Op<void(const std::byte* packed, const quant::RowFormat& format, Matrix<float> y)> DequantizeRows{
      this, "DequantizeRows"};

  // Copies the fresh rows into the windows, once nothing more in this step will read them.
  Op<void(const SlidingWindow& window, DeviceSpan<const TokenRow> rows)> WriteWindow{this,
                                                                                     "WriteWindow"};

  // y[r] = the compressed KV row that rows[r] completes, or zero.
  Op<void(const CompressorState& compressor, DeviceSpan<const TokenRow> rows, Matrix<float> y)>
      CompressKv{this, "CompressKv"};

  // Stores x[r] if rows[r] completes a compressed KV row.
  Op<void(Matrix<const float> x, DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
          const CompressedKv& cache)>
      WriteCompressedKv{this, "WriteCompressedKv"};

  Op<void(DeviceSpan<const SnapshotPiece> pieces, const SnapshotCopy& copy)> CopySnapshot{
      this, "CopySnapshot"};
};

}  // namespace ringlet::kernels
