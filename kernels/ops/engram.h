#pragma once

#include <cstdint>

#include "kernels/ops/op.h"
#include "kernels/ops/rows.h"

namespace ringlet::kernels {

// Some rows of an Engram table, among which a hash of the last `ngram` tokens chooses.
struct SubTable {
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t ngram = 0;
};

struct EngramHash {
  DeviceSpan<const int32_t> token_map;
  int32_t pad_token = 0;                  // It stands before the start of a sequence.
  DeviceSpan<const int64_t> multipliers;  // By distance from the present token.
  DeviceSpan<const SubTable> sub_tables;  // This rank's.
  Matrix<int32_t> history;                // [slots, kept]; position p is at p % kept.
  bool pad_restarts = false;  // An earlier pad token counts as the start of the sequence.
};

struct EngramOps : virtual OpTable {
  // Writes the table's rows that the step reads, as [rows, sub-tables], and their count. Then it
  // adds the tokens to the history. An idle row reads the first of each sub-table.
  Op<void(const EngramHash& hash, DeviceSpan<const TokenRow> rows, int64_t* addresses,
          int64_t* count)>
      AddressEngram{this, "AddressEngram"};
};

}  // namespace ringlet::kernels
