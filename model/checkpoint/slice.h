#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/units.h"

namespace ringlet::model {

// Rows of bytes in one of a checkpoint's files. A shard's columns of a matrix are such rows.
struct Slice {
  static constexpr int64_t kLongestSpan = 4 * kMiB;

  static Slice Range(int64_t file, int64_t offset, int64_t bytes) {
    return {file, offset, 1, bytes, bytes};
  }

  int64_t bytes() const { return rows * row_bytes; }
  int64_t span() const { return (rows - 1) * pitch + row_bytes; }
  // Whether it could be a piece from Cut, in a file of that size. Any values may be tried.
  bool IsPieceWithin(int64_t file_size) const;
  // The same bytes, in pieces that span at most kLongestSpan.
  std::vector<Slice> Cut() const;
  // The SHA-256 of the slice and its rows, end to end.
  std::string DigestOf(std::span<const std::byte> content) const;

  auto operator<=>(const Slice&) const = default;

  int64_t file = 0;  // As in Part.
  int64_t offset = 0;
  int64_t rows = 0;
  int64_t row_bytes = 0;
  int64_t pitch = 0;
};

// Stands in for the files of a checkpoint that has only their headers. Any thread may use it.
class SliceSource {
 public:
  virtual ~SliceSource() = default;
  // Writes the rows end to end.
  virtual void Read(const Slice& slice, std::byte* into) = 0;
};

}  // namespace ringlet::model
