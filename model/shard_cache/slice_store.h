#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "model/checkpoint/slice.h"
#include "model/shard_cache/cache_file.h"

namespace ringlet::model {

// The slices that a shard is loaded from, kept as they are first asked for. A shard has a part of
// each row of some matrices, which would fill every block of a sparse copy, so they lie end to end
// in a log. Each is checked against its digest whenever it is read, and fetched again if that
// fails. So nothing needs to reach the disk in any order, and a transfer resumes by itself.
class SliceStore final : public SliceSource {
 public:
  // Gets one piece from elsewhere, and returns its digest, which it has checked.
  using Fetch = std::function<std::string(const Slice& piece, std::span<std::byte> into)>;

  // Throws Error if another process is using the store.
  SliceStore(const std::filesystem::path& folder, Fetch fetch);

  void Read(const Slice& slice, std::byte* into) override;
  // Keeps one piece of a range at its own offset in `file`, for those who read that directly.
  void Place(const Slice& piece, CacheFile& file);

  // Forgets every piece. Nothing may be read meanwhile.
  void Clear();

  int64_t fetched_bytes() const { return fetched_bytes_; }
  // Waits for the disk. Nothing may be read afterwards.
  void Close();

 private:
  static constexpr int64_t kInPlace = -1;

  // As the index has it. Of two for one piece, the later counts.
  struct Record {
    Slice piece;
    int64_t at = 0;  // In the log, or kInPlace.
    std::array<char, 64> digest{};
  };

  // `own_file` is null for a piece of the log.
  void Obtain(const Slice& piece, std::span<std::byte> into, CacheFile* own_file);
  std::optional<Record> Find(const Slice& piece, bool in_place);

  Fetch fetch_;
  CacheFile log_;
  CacheFile index_;
  std::atomic<int64_t> log_end_;
  std::atomic<int64_t> index_end_ = 0;
  std::atomic<int64_t> fetched_bytes_ = 0;
  std::mutex mutex_;
  std::map<std::pair<Slice, bool>, Record> records_;
};

}  // namespace ringlet::model
