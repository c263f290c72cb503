#pragma once

#include <cstdint>

namespace ringlet::inline core {

// A rectangle of a matrix.
struct Region {
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t first_col = 0;
  int64_t cols = 0;
};

}  // namespace ringlet::inline core
