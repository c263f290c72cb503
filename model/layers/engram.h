#pragma once

#include <vector>

#include "core/tiles.h"
#include "model/engram/hashing.h"
#include "model/layers/buffer.h"
#include "quant/row_format.h"

namespace ringlet::model {

inline constexpr int64_t kMaxNgram = 16;

struct TableRows;  // The axis.

// Tables addressed by hashes of the last few tokens, whose rows are added to the residual.
struct Engram {
  static constexpr int64_t kCacheRows = 1 << 18;              // Of a table, in a worker's memory.
  static constexpr int64_t kHistory = WindowRows(kMaxNgram);  // Tokens kept of each sequence.
  static constexpr int64_t kBandRows = 512;  // Of a step, that are projected at one time.

  // For each table:
  std::vector<int64_t> layers;  // The one that it comes before.
  std::vector<EngramHashing> hashing;
  std::vector<size_t>
      tables;  // The place of its first shard among the model's tensors. The others follow.

  int64_t head_dim = 0;
  int64_t mapped_vocabulary = 0;  // 0: tokens are hashed as they are.
  int32_t pad_token = 0;
  bool pad_restarts = false;  // As in kernels::EngramHash.
  // Unless it is 0, what a table adds is also normed and passed through a short convolution.
  int64_t filter_taps = 0;

  int64_t rows_per_token() const { return std::ssize(hashing.front().primes); }
  int64_t filter_dilation() const { return std::ssize(hashing.front().multipliers); }
  int64_t KeptFilterInputs(const EngineConfig& engine) const {
    return filter_taps == 0 ? 0
                            : (filter_taps - 1) * filter_dilation() + engine.speculation.max_drafts;
  }
  // The rows of a table that lie in some of its sub-tables.
  Extent<TableRows> RowsOf(size_t table, Extent<SubTables> sub_tables) const;
  Buffers buffers(const RankSetup& rank, size_t table) const;
};

// Of a table that stays on disk, its planes joined.
quant::RowFormat TableRowsOf(const TensorSpec& table);
// The same, or unset if its rows cannot be read alone. Under one scale for the whole table, each
// row is given a scale of 1.
std::optional<quant::RowFormat> TableRowsOf(const quant::WeightFormat& format, int64_t cols);

// What a tensor of Holding::kConstants says of a table.
std::vector<int64_t> ConstantsOf(const EngramHashing& hashing, Role role);

std::span<const TensorSpec> ShardsOf(const ModelDescription& model, size_t table);

// Whether a worker keeps its rows' scales in memory, to spare each row a second read.
bool KeepsScales(const ModelDescription& model, size_t table);

}  // namespace ringlet::model
