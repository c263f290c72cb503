#include "quant/csf_plane.h"

#include <algorithm>
#include <array>

namespace ringlet::quant {

CsfPlane CsfPlane::Empty(int64_t rows, int64_t cols) {
  return {rows, cols, std::vector<uint8_t>(rows / kCsfSlabRows * CsfSlabBytes(cols))};
}

CsfPlane CsfPlane::Compress(std::span<const uint8_t> bytes, int64_t rows, int64_t cols) {
  CsfPlane plane = Empty(rows, cols);
  for (int64_t r = 0; r < rows; ++r) {
    const std::span row = bytes.subspan(r * cols, cols);
    std::array<int, 256> counts{};
    for (const uint8_t byte : row) ++counts[byte];
    int base = 0;
    for (int other = 1; other < 255; ++other) {
      if (counts[other] + counts[other + 1] > counts[base] + counts[base + 1]) base = other;
    }
    plane.slabs[plane.BaseAt(r)] = base;
    for (int64_t c = 0; c < cols; ++c) {
      if (row[c] == base + 1) {
        plane.SetBit(r, c);
      } else if (row[c] != base) {
        plane.exceptions.push_back(CsfException(r * cols + c, row[c]));
      }
    }
  }
  return plane;
}

std::string_view CsfPlane::Fault() const {
  if (std::ssize(slabs) != rows / kCsfSlabRows * CsfSlabBytes(cols)) return "has the wrong length";
  for (int64_t r = 0; r < rows; ++r) {
    if (slabs[BaseAt(r)] == 255) return "has a base of 255";
    if (cols % 8 != 0 && slabs[BitmapAt(r) + cols / 8] >> cols % 8 != 0) {
      return "has a bit set past the end of a row";
    }
  }
  int64_t last = -1;
  for (const uint32_t exception : exceptions) {
    if (PositionOf(exception) <= last) return "has exceptions out of order";
    last = PositionOf(exception);
  }
  return last < rows * cols ? "" : "has an exception outside it";
}

std::vector<uint8_t> CsfPlane::Expand() const {
  std::vector<uint8_t> bytes(rows * cols);
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < cols; ++c) bytes[r * cols + c] = slabs[BaseAt(r)] + Bit(r, c);
  }
  for (const uint32_t exception : exceptions) bytes[PositionOf(exception)] = exception >> 24;
  return bytes;
}

CsfPlane CsfPlane::Slice(const Region& region) const {
  CsfPlane slice = Empty(region.rows, region.cols);
  for (int64_t r = 0; r < region.rows; ++r) {
    slice.slabs[slice.BaseAt(r)] = slabs[BaseAt(region.first_row + r)];
    const uint8_t* from = &slabs[BitmapAt(region.first_row + r)];
    uint8_t* to = slice.slabs.data() + slice.BitmapAt(r);
    for (int64_t c = 0; c < region.cols; c += 8) {
      const int64_t first = region.first_col + c;
      const int64_t count = std::min<int64_t>(8, region.cols - c);
      const uint32_t window = from[first / 8] | from[(first + count - 1) / 8] << 8;
      to[c / 8] = (window >> first % 8) & ((1 << count) - 1);
    }
  }
  for (const uint32_t exception : exceptions) {
    const int64_t r = PositionOf(exception) / cols - region.first_row;
    const int64_t c = PositionOf(exception) % cols - region.first_col;
    if (r < 0 || r >= region.rows || c < 0 || c >= region.cols) continue;
    slice.exceptions.push_back(CsfException(r * region.cols + c, exception >> 24));
  }
  return slice;
}

}  // namespace ringlet::quant
