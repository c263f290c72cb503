#include "model/checkpoint/slice.h"

#include <algorithm>

#include "model/checkpoint/checksum.h"

namespace ringlet::model {

bool Slice::IsPieceWithin(int64_t file_size) const {
  const auto small = [](int64_t value) { return value >= 1 && value <= kLongestSpan; };
  return small(rows) && small(row_bytes) && small(pitch) && pitch >= row_bytes && small(span()) &&
         offset >= 0 && offset <= file_size - span();
}

std::vector<Slice> Slice::Cut() const {
  std::vector<Slice> pieces;
  const auto add_range = [&](int64_t first, int64_t size) {
    for (int64_t done = 0; done < size; done += kLongestSpan)
      pieces.push_back(Range(file, first + done, std::min(kLongestSpan, size - done)));
  };
  if (rows == 1 || pitch == row_bytes) {
    add_range(offset, bytes());
  } else if (pitch > kLongestSpan) {
    for (int64_t row = 0; row < rows; ++row) add_range(offset + row * pitch, row_bytes);
  } else {
    const int64_t most = kLongestSpan / pitch;
    for (int64_t row = 0; row < rows; row += most)
      pieces.push_back({file, offset + row * pitch, std::min(most, rows - row), row_bytes, pitch});
  }
  return pieces;
}

std::string Slice::DigestOf(std::span<const std::byte> content) const {
  Checksum checksum = Checksum::Sha256();
  checksum.Add({reinterpret_cast<const char*>(this), sizeof *this});
  checksum.Add({reinterpret_cast<const char*>(content.data()), content.size()});
  return checksum.Finish();
}

}  // namespace ringlet::model
