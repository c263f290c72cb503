#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/region.h"

// The scale bytes of an MXFP4 matrix in about a bit each. A byte is its row's base plus its bit,
// unless an exception replaces it.
namespace ringlet::quant {

inline constexpr int64_t kCsfSlabRows = 16;
inline constexpr int64_t kCsfMaxScales = int64_t{1} << 24;

// A slab is the bases of its rows, and then a bitmap for each row.
constexpr int64_t CsfSlabBytes(int64_t cols) { return kCsfSlabRows * (1 + (cols + 7) / 8); }

// An exception is the byte, above its place in the row-major plane.
constexpr uint32_t CsfException(int64_t position, uint32_t byte) { return byte << 24 | position; }
constexpr int64_t PositionOf(uint32_t exception) { return exception & 0xFFFFFF; }

struct CsfPlane {
  int64_t rows = 0;  // A multiple of kCsfSlabRows.
  int64_t cols = 0;
  std::vector<uint8_t> slabs;
  std::vector<uint32_t> exceptions;  // By rising position.

  // All bases and bits are zero.
  static CsfPlane Empty(int64_t rows, int64_t cols);
  // Gives each row the base that leaves it the fewest exceptions.
  static CsfPlane Compress(std::span<const uint8_t> bytes, int64_t rows, int64_t cols);

  // What is wrong with it, or nothing. The other methods need a sound plane.
  std::string_view Fault() const;

  std::vector<uint8_t> Expand() const;
  // The rows of `region` are whole slabs.
  CsfPlane Slice(const Region& region) const;

  int64_t BaseAt(int64_t row) const {
    return row / kCsfSlabRows * CsfSlabBytes(cols) + row % kCsfSlabRows;
  }
  int64_t BitmapAt(int64_t row) const {
    return row / kCsfSlabRows * CsfSlabBytes(cols) + kCsfSlabRows +
           row % kCsfSlabRows * ((cols + 7) / 8);
  }
  int Bit(int64_t row, int64_t col) const {
    return (slabs[BitmapAt(row) + col / 8] >> col % 8) & 1;
  }
  void SetBit(int64_t row, int64_t col) { slabs[BitmapAt(row) + col / 8] |= 1 << col % 8; }
};

}  // namespace ringlet::quant
