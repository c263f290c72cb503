#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "core/tiles.h"

// Exact mode's sums. Their terms are rounded to fixed point, whose addition is associative, so they
// have the same bits in any order and on any number of ranks.
//
// A row of them has one more column, which is not zero if some term was out of range or NaN.
namespace ringlet::kernels {

inline constexpr float kFixedScale = 0x1p28F;
inline constexpr float kFixedRange = 0x1p22F;
static_assert(double{kFixedScale} * kFixedRange * kMaxCells <= 0x1p63);

// Adding it leaves a whole number, rounded to even, in the low bits of a double.
inline constexpr double kRoundingShift = 0x1.8p52;
inline constexpr auto kRoundingShiftBits = std::bit_cast<uint64_t>(kRoundingShift);

constexpr bool FitsFixed(float term) { return term > -kFixedRange && term < kFixedRange; }

constexpr int64_t ToFixed(float term) {
  return static_cast<int64_t>(std::bit_cast<uint64_t>(double{term} * kFixedScale + kRoundingShift) -
                              kRoundingShiftBits);
}

constexpr float FromFixed(const int64_t* row, int64_t width, int64_t i) {
  return row[width] != 0 ? std::numeric_limits<float>::quiet_NaN()
                         : static_cast<float>(row[i]) * (1 / kFixedScale);
}

}  // namespace ringlet::kernels
