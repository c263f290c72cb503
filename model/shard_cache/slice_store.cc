#include "model/shard_cache/slice_store.h"

#include <sys/file.h>

#include <algorithm>
#include <vector>

#include "core/error.h"
#include "core/log.h"

namespace ringlet::model {

SliceStore::SliceStore(const std::filesystem::path& folder, Fetch fetch)
    : fetch_(std::move(fetch)), log_(folder / "slices"), index_(folder / "slices.index") {
  if (flock(index_.descriptor().get(), LOCK_EX | LOCK_NB) != 0)
    throw Error("Another worker is loading from {}. Stop it, or wait.", folder.string());
  log_end_ = log_.size();
  constexpr int64_t kRecordsAtOnce = 1 << 14;
  const int64_t count = index_.size() / int64_t{sizeof(Record)};
  for (int64_t first = 0; first < count; first += kRecordsAtOnce) {
    std::vector<Record> some(std::min(kRecordsAtOnce, count - first));
    if (!index_.Read(index_end_, std::as_writable_bytes(std::span(some)))) break;
    index_end_ += std::ssize(some) * int64_t{sizeof(Record)};
    for (const Record& record : some) {
      if (record.at >= kInPlace && record.at < log_end_)
        records_[{record.piece, record.at == kInPlace}] = record;
    }
  }
}

void SliceStore::Read(const Slice& slice, std::byte* into) {
  for (const Slice& piece : slice.Cut()) {
    Obtain(piece, std::span(into, piece.bytes()), nullptr);
    into += piece.bytes();
  }
}

void SliceStore::Place(const Slice& piece, CacheFile& file) {
  thread_local std::vector<std::byte> buffer;
  buffer.resize(piece.bytes());
  Obtain(piece, buffer, &file);
}

std::optional<SliceStore::Record> SliceStore::Find(const Slice& piece, bool in_place) {
  const std::lock_guard lock(mutex_);
  RINGLET_CHECK(fetch_ != nullptr);
  const auto found = records_.find({piece, in_place});
  return found == records_.end() ? std::nullopt : std::optional(found->second);
}

void SliceStore::Obtain(const Slice& piece, std::span<std::byte> into, CacheFile* own_file) {
  const bool in_place = own_file != nullptr;
  CacheFile& file = in_place ? *own_file : log_;
  if (const std::optional<Record> known = Find(piece, in_place)) {
    if (file.Read(in_place ? piece.offset : known->at, into) &&
        std::ranges::equal(piece.DigestOf(into), known->digest))
      return;
    LogWarning("{} of the stored shard fail their digest, and are fetched again.",
               FormatBytes(piece.bytes()));
  }
  Record record{piece};
  fetch_(piece, into).copy(record.digest.data(), record.digest.size());
  fetched_bytes_ += piece.bytes();
  record.at = in_place ? kInPlace : log_end_.fetch_add(piece.bytes());
  file.Write(in_place ? piece.offset : record.at, into);
  index_.Write(index_end_.fetch_add(sizeof record), std::as_bytes(std::span(&record, 1)));
  const std::lock_guard lock(mutex_);
  records_[{piece, in_place}] = record;
}

void SliceStore::Clear() {
  for (CacheFile* file : {&index_, &log_}) {
    file->Resize(0);
    file->Sync();
  }
  log_end_ = index_end_ = 0;
  records_.clear();
}

void SliceStore::Close() {
  log_.Sync();
  index_.Sync();
  flock(index_.descriptor().get(), LOCK_UN);
  const std::lock_guard lock(mutex_);
  records_.clear();
  fetch_ = nullptr;
}

}  // namespace ringlet::model
