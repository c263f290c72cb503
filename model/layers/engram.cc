#include "model/layers/engram.h"

#include "core/check.h"
#include "model/description.h"

namespace ringlet::model {

quant::RowFormat TableRowsOf(const TensorSpec& table) {
  const std::optional rows = quant::RowFormatOf(table.format, table.cols);
  RINGLET_CHECK(rows.has_value());  // A checkpoint with any other table is refused.
  return *rows;
}

Buffers Engram::buffers(const RankSetup& rank, size_t table) const {
  using enum Buffer::Scope;
  using enum Buffer::Memory;
  const int64_t bytes = rows_per_token() * TableRowsOf(rank.model.tensors[tables[table]]).bytes();
  return {
      // The tables share the first one's.
      Buffer::Of<int32_t>("history", kSlot, table == 0 ? kHistory : 0, kHost),
      Buffer::Of<int64_t>("wanted", kToken, rows_per_token(), kHost),
      {"arrived", kToken, bytes, kPinned},
      {"uploaded", kToken, bytes},
      Buffer::Scratch("rows", rows_per_token() * head_dim),
      Buffer::Scratch("keys_and_value",
                      (rank.model.hyper_connections->hc_mult + 1) * rank.model.hidden),
  };
}

}  // namespace ringlet::model
