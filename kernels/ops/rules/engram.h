#pragma once

#include "kernels/ops/engram.h"

// How every back end addresses an Engram table.
namespace ringlet::kernels {

constexpr int64_t EngramAddress(const EngramHash& hash, DeviceSpan<const TokenRow> rows, int64_t r,
                                const SubTable& sub_table) {
  const TokenRow row = rows[r];
  if (row.idle()) return sub_table.first_row;
  int64_t mixed = 0;
  bool started = true;
  for (int64_t back = 0; back < sub_table.ngram; ++back) {
    const int64_t position = row.position - back;
    const int32_t token = position < 0 || !started ? hash.pad_token
                          : back <= r && rows[r - back].slot == row.slot
                              ? rows[r - back].token
                              : hash.history.Row(row.slot)[position % hash.history.cols];
    mixed ^= hash.token_map[token] * hash.multipliers[back];
    started = !(hash.pad_restarts && back > 0 && token == hash.pad_token);
  }
  return sub_table.first_row + mixed % sub_table.rows;
}

// Only once every address is known. A later row of the step may have the same place.
constexpr void AddToHistory(const EngramHash& hash, DeviceSpan<const TokenRow> rows, int64_t r) {
  const TokenRow row = rows[r];
  const int64_t kept = hash.history.cols;
  if (row.idle() || (r + kept < rows.size && rows[r + kept].slot == row.slot)) return;
  hash.history.Row(row.slot)[row.position % kept] = row.token;
}

}  // namespace ringlet::kernels
