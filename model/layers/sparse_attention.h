#pragma once

#include <optional>

#include "kernels/ops/pool_use.h"
#include "model/layers/attention_traits.h"
#include "model/layers/buffer.h"
#include "quant/row_format.h"

namespace ringlet::model {

// DeepSeek-V4's sparse attention: a sliding window, and compressed KV rows that each stand for
// `ratio` tokens. A row is key and value for all heads. The block's KV heads are its output groups.
struct SparseAttention {
  struct Indexer {
    int64_t heads = 0;
    int64_t head_dim = 0;
    int64_t top_k = 0;
    // Keys come from a compressor of their own, and pass a Hadamard transform as the queries do.
    // Otherwise they are projected from the compressed KV.
    bool own_compressor = false;
    kernels::PoolUse pool = kernels::PoolUse::kNone;
    int64_t pool_blocks = 0;
    int64_t pool_block_size = 1;
  };

  int64_t query_rank = 0;
  int64_t output_rank = 0;  // Of each group.
  int64_t window = 0;
  bool query_norm = false;
  bool round_output = false;
  // In a drafter: the rows of a block, which see one another and the window, and are not kept.
  int64_t draft_block = 0;
  Rotary rotary;

  int64_t ratio = 0;            // 0: the window alone.
  bool has_compressor = false;  // Otherwise it reads the compressed KV of the last layer with one.
  bool overlap = false;         // A row also pools the `ratio` tokens before its own.
  bool position_bias = false;

  // Of the layer, or of the last that makes a selection. Without one, all compressed KV is read.
  std::optional<Indexer> indexer;
  bool makes_selection = false;

  // As the model was trained.
  quant::RowFormat window_rows;
  quant::RowFormat compressed_rows;
  quant::RowFormat index_rows;

  int64_t pooled_tokens() const { return overlap ? 2 * ratio : ratio; }
  bool pools() const { return pooled_tokens() > 1 || position_bias; }
  AttentionTraits traits() const;
  Buffers buffers(const RankSetup& rank, int64_t layer) const;
};

// The names of a compressor's buffers. A layer may have two compressors.
struct CompressorBuffers {
  std::string_view cache, kept_values, kept_gates, values, gates, output;
};
inline constexpr CompressorBuffers kKvCompressor = {
    "compressed_kv", "kv_kept_values", "kv_kept_gates", "kv_values", "kv_gates", "kv_output"};
inline constexpr CompressorBuffers kIndexCompressor = {"index_keys",       "index_kept_values",
                                                       "index_kept_gates", "index_values",
                                                       "index_gates",      "index_output"};

// How the KV cache keeps rows that the model was trained to keep as `trained`.
quant::RowFormat CachedAs(const quant::RowFormat& trained, const EngineConfig& engine);

}  // namespace ringlet::model
