#pragma once

#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "core/os/file_stamp.h"
#include "core/os/mapping.h"
#include "core/os/page_cache.h"
#include "core/os/uncached_file.h"
#include "model/checkpoint/formats/catalogue.h"
#include "model/checkpoint/slice.h"
#include "quant/packed_matrix.h"

namespace ringlet::model {

// Adds nothing to the page cache, where it would be a second copy of the weights. What the cache
// already has is read from there, and left there.
class WeightFile {
 public:
  explicit WeightFile(const std::filesystem::path& path);

  const InputFile& input() const { return input_; }
  // Of the content that its user relies on: at first, that which it had when it was opened.
  const FileStamp& stamp() const { return stamp_; }
  void set_stamp(const FileStamp& stamp) { stamp_ = stamp; }
  bool MayHaveChanged() const { return !FileStamp::Of(input_.descriptor()).Continues(stamp_); }

  // `blocks` is as for UncachedFile::ReadBlocks. Returns where the bytes start. Throws InputError.
  const std::byte* Read(int64_t offset, int64_t bytes, std::byte* blocks) const;

 private:
  InputFile input_;
  FileStamp stamp_;
  UncachedFile uncached_;
  PageCache cache_;
};

// One thread's reads and their buffers. A plane that it returns lasts until Clear.
class PartReader {
 public:
  // With a `source`, the files only give their names.
  explicit PartReader(const std::deque<WeightFile>& files, SliceSource* source = nullptr)
      : files_(files), source_(source) {}

  void Clear();

  // Rows that start `pitch` apart, from `offset` in the part.
  quant::Plane Read(const Part& part, int64_t offset, int64_t rows, int64_t row_bytes,
                    int64_t pitch);
  // A region of a part that is a matrix of `pitch` bytes to a row. Its columns count bytes.
  quant::Plane Read(const Part& part, const Region& region, int64_t pitch) {
    return Read(part, region.first_row * pitch + region.first_col, region.rows, region.cols, pitch);
  }

  template <class T>
  std::vector<T> ReadAll(const Part& part) {
    std::vector<T> values(part.bytes / sizeof(T));
    const quant::Plane plane = Read(part, 0, 1, part.bytes, part.bytes);
    if (!values.empty()) std::memcpy(values.data(), plane.data, values.size() * sizeof(T));
    return values;
  }

  // For values that a format has had to compute.
  template <class T>
  quant::Plane Keep(std::vector<T> values, int64_t rows = 1) {
    const auto kept = std::make_shared<const std::vector<T>>(std::move(values));
    kept_.push_back(kept);
    return quant::Plane::Of<T>(*kept, rows);
  }

  // Throws InputError for damaged contents.
  [[noreturn]] void Refuse(const Part& part, std::string_view problem) const;

  // Asked of the files so far, not counting the rounding to pages.
  int64_t bytes_read() const { return bytes_read_; }

 private:
  std::byte* NextBuffer(int64_t bytes);

  const std::deque<WeightFile>& files_;
  SliceSource* source_;
  std::vector<Mapping> buffers_;
  size_t buffers_in_use_ = 0;
  std::vector<std::shared_ptr<const void>> kept_;
  int64_t bytes_read_ = 0;
};

}  // namespace ringlet::model
