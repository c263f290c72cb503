#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/clock.h"
#include "core/function_ref.h"
#include "core/os/file_stamp.h"

namespace ringlet::model {

// Each shard of a table is one or two planes (values, scales), and a row is their bytes joined.
struct RowPlane {
  const InputFile* file = nullptr;  // Needed only while the store is constructed.
  int64_t offset = 0;               // Of the shard's first row.
  int64_t row_bytes = 0;
  FileStamp stamp;  // Of the content that was checked.
  // The shard's rows of the table.
  int64_t first_row = 0;
  int64_t rows = INT64_MAX;
  std::optional<std::byte> constant;  // If it is set, every byte is this, and none is read.
  // Unless it is null, a copy of all the rows that will be asked for, from `first_resident` on. It
  // spares each row a read.
  std::shared_ptr<const std::vector<std::byte>> resident;
  int64_t first_resident = 0;

  // Reads those rows, bypassing the page cache. `between_reads` may throw.
  void MakeResident(int64_t first, int64_t count, FunctionRef<void()> between_reads);
};

// An Engram table that stays on disk. Its own threads read rows, many at once and bypassing the
// page cache, into an LRU cache. They sleep when there is nothing to read, and nothing is allocated
// after construction. Any thread may call Prefetch; Request and Wait must alternate.
class RowStore {
 public:
  // Throws InputError if a plane does not lie within its file, and Error if a thread cannot start.
  RowStore(const std::vector<RowPlane>& planes, int64_t table_rows, int64_t cache_rows,
           int64_t max_request_rows);
  RowStore(const RowStore&) = delete;
  RowStore& operator=(const RowStore&) = delete;
  // Safe at any time. A read that is stuck on the disk is left behind after a second.
  ~RowStore();

  // A bound on all the memory that a store takes, its threads' stacks included.
  static int64_t BytesFor(int64_t row_bytes, int64_t cache_rows, int64_t max_request_rows);

  // A hint, which never waits for the disk. Hinted rows are read in order when no requested row is
  // queued, and are dropped while `cache_rows` of them are waiting.
  void Prefetch(std::span<const int64_t> rows);

  // Returns at once. `rows` may repeat. They go end to end into `into`, but for `gap` bytes after
  // each `run` of them. It replaces any request that has not been waited for.
  void Request(std::span<const int64_t> rows, std::span<std::byte> into, int64_t run = 1,
               int64_t gap = 0);

  // Fills the request's `into`, which nothing else ever writes, and ends the request. Throws Error
  // that names the file for a failed read, a missed deadline or a file that may have changed.
  // In a long wait, `on_progress` is called several times a second while rows arrive. It may throw.
  void Wait(TimePoint deadline, FunctionRef<void()> on_progress = [] {});

  int64_t reads() const;  // Of the disk, so far.

 private:
  class Shared;
  class Readers;

  std::shared_ptr<Shared> shared_;  // With the readers, one of which may outlive the store.
  std::unique_ptr<Readers> readers_;
};

}  // namespace ringlet::model
