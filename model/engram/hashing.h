#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ringlet::model {

// How the last few tokens address one Engram table. The table is sub-tables laid end to end: one
// for each head of the 2-gram, then for each head of the 3-gram, and so on.
struct EngramHashing {
  int64_t heads = 0;
  std::vector<int64_t> primes;       // The rows of each sub-table.
  std::vector<int64_t> multipliers;  // By distance from the present token.
  float scale = 1;                   // Of every row, if the table is per-tensor FP8.

  int64_t rows() const;

  // history[s] is the mapped token s places back, one for each multiplier; before the start of a
  // sequence it is the mapped pad token. Writes a row for each prime. Allocates nothing.
  void RowsOf(std::span<const int32_t> history, std::span<int64_t> rows) const;
};

// One for each of `layers`, whose order matters: a table's primes follow those of the one before.
// A checkpoint stores none of this. Throws InputError that names the config's key.
std::vector<EngramHashing> DeriveEngramHashing(std::span<const int64_t> layers,
                                               int64_t first_prime_from, int64_t heads,
                                               int64_t max_ngram, int64_t mapped_vocabulary);

}  // namespace ringlet::model
