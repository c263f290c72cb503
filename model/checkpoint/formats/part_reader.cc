#include "model/checkpoint/formats/part_reader.h"

#include <fcntl.h>

#include "core/error.h"
#include "core/units.h"

namespace ringlet::model {
namespace {

// A disk reads a gap of up to this many bytes sooner than it starts another read.
constexpr int64_t kLongestGapToRead = 16 * kKiB;

}  // namespace

WeightFile::WeightFile(const std::filesystem::path& path)
    : input_(path), stamp_(FileStamp::Of(input_.descriptor())), uncached_(input_), cache_(input_) {
  // Reading ahead from a cached page would bring in the rest of the file, page by page.
  posix_fadvise(input_.descriptor().get(), 0, 0, POSIX_FADV_RANDOM);
}

const std::byte* WeightFile::Read(int64_t offset, int64_t bytes, std::byte* blocks) const {
  if (cache_.Has(offset, bytes)) {
    input_.ReadAt(offset, std::span(blocks, bytes));
    return blocks;
  }
  if (const auto failure = uncached_.ReadBlocks(offset, bytes, blocks)) {
    throw InputError("{}", uncached_.Explain(*failure));
  }
  return blocks + offset % UncachedFile::kBlock;
}

void PartReader::Clear() {
  buffers_in_use_ = 0;
  kept_.clear();
}

std::byte* PartReader::NextBuffer(int64_t bytes) {
  bytes = RoundUp(UncachedFile::ScratchFor(bytes), 64 * kKiB);
  if (buffers_in_use_ == buffers_.size()) buffers_.push_back(Mapping::Private(bytes));
  Mapping& buffer = buffers_[buffers_in_use_++];
  if (buffer.size() < bytes) buffer = Mapping::Private(bytes);
  return buffer.data();
}

quant::Plane PartReader::Read(const Part& part, int64_t offset, int64_t rows, int64_t row_bytes,
                              int64_t pitch) {
  if (rows == 0 || row_bytes == 0) return {};
  const int64_t span = (rows - 1) * pitch + row_bytes;
  RINGLET_CHECK(offset >= 0 && offset + span <= part.bytes);
  if (source_ != nullptr) {
    std::byte* joined = NextBuffer(rows * row_bytes);
    source_->Read({static_cast<int64_t>(part.file), part.offset + offset, rows, row_bytes, pitch},
                  joined);
    bytes_read_ += rows * row_bytes;
    return {joined, rows, row_bytes, row_bytes};
  }
  const WeightFile& file = files_[part.file];
  if (rows == 1 || pitch - row_bytes <= kLongestGapToRead) {
    bytes_read_ += span;
    return {file.Read(part.offset + offset, span, NextBuffer(span)), rows, row_bytes, pitch};
  }
  std::byte* joined = NextBuffer(rows * row_bytes);
  std::byte* pages = NextBuffer(row_bytes);
  for (int64_t r = 0; r < rows; ++r) {
    std::memcpy(joined + r * row_bytes,
                file.Read(part.offset + offset + r * pitch, row_bytes, pages), row_bytes);
  }
  bytes_read_ += rows * row_bytes;
  return {joined, rows, row_bytes, row_bytes};
}

void PartReader::Refuse(const Part& part, std::string_view problem) const {
  throw InputError("{}: {} {}. The file is damaged: download it again.",
                   files_[part.file].input().path().string(), part.name, problem);
}

}  // namespace ringlet::model
