#include "model/layers/engram.h"

#include <numeric>

#include "core/check.h"
#include "kernels/ops/engram.h"
#include "kernels/ops/gemm.h"
#include "model/description.h"

namespace ringlet::model {

std::optional<quant::RowFormat> TableRowsOf(const quant::WeightFormat& format, int64_t cols) {
  if (format.encoding != quant::Encoding::kTensorFp8) return quant::RowFormatOf(format, cols);
  return quant::RowFormat{.width = cols, .coded = cols, .block = RoundUp(cols, 2)};
}

std::vector<int64_t> ConstantsOf(const EngramHashing& hashing, Role role) {
  if (role == Role::kEngramMultipliers) return hashing.multipliers;
  std::vector<int64_t> values = hashing.primes;
  if (role == Role::kEngramOffsets)
    std::exclusive_scan(hashing.primes.begin(), hashing.primes.end(), values.begin(), int64_t{0});
  return values;
}

std::span<const TensorSpec> ShardsOf(const ModelDescription& model, size_t table) {
  const std::span rest = std::span(model.tensors).subspan(model.engram->tables[table]);
  return {rest.begin(), std::ranges::find_if(rest, [](const TensorSpec& tensor) {
            return tensor.role != Role::kEngramTable;
          })};
}

bool KeepsScales(const ModelDescription& model, size_t table) {
  const std::span shards = ShardsOf(model, table);
  return shards.size() == 1 && shards.front().format.encoding == quant::Encoding::kFp8;
}

quant::RowFormat TableRowsOf(const TensorSpec& table) {
  const std::optional rows = TableRowsOf(table.format, table.cols);
  RINGLET_CHECK(rows.has_value());  // A checkpoint with any other table is refused.
  return *rows;
}

Extent<TableRows> Engram::RowsOf(size_t table, Extent<SubTables> sub_tables) const {
  const auto first = hashing[table].primes.begin();
  return {std::reduce(first, first + sub_tables.begin), std::reduce(first, first + sub_tables.end)};
}

Buffers Engram::buffers(const RankSetup& rank, size_t table) const {
  using enum Buffer::Scope;
  using enum Buffer::Memory;
  const ModelDescription& model = rank.model;
  const int64_t own = rank.shard.engram.size();
  // In whole words, since the ranks' rows are summed as int64.
  const int64_t bytes =
      RoundUp(rows_per_token() * TableRowsOf(model.tensors[tables[table]]).bytes(), 8);
  const int64_t band = std::min(kBandRows, rank.engine.max_num_batched_tokens);
  const int64_t filtered = filter_taps > 0 ? model.streams() * model.hidden : 0;
  return {
      Buffer::Of<int32_t>("history", kSlot, kHistory),
      Buffer::Of<int32_t>("token_map", kFixed, model.vocabulary, kShared),
      Buffer::Of<int64_t>("multipliers", kFixed, std::ssize(hashing[table].multipliers)),
      Buffer::Of<kernels::SubTable>("sub_tables", kFixed, own),
      Buffer::Of<int64_t>("wanted", kToken, own, kPinned),
      Buffer::Of<int64_t>("wanted_count", kFixed, 1, kPinned),
      {"arrived", kToken, bytes, kPinned},
      {"engram_packed", kToken, bytes, kShared},
      Buffer::Of<float>("engram_rows", kFixed, band * rows_per_token() * head_dim, kShared),
      Buffer::Of<float>("keys_and_value", kFixed, band * (model.streams() + 1) * model.hidden,
                        kShared),
      Buffer::Of<kernels::LinearGroup>("projections", kFixed, filtered > 0 ? 2 : 0),
      Buffer::Of<float>("kept_filter_inputs", kSlot, KeptFilterInputs(rank.engine) * filtered),
      Buffer::Shared("normed_streams", filtered),  // The residual has no use for it just then.
  };
}

}  // namespace ringlet::model
