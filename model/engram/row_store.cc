#include "model/engram/row_store.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "core/error.h"
#include "core/os/uncached_file.h"
#include "core/units.h"
#include "model/engram/row_cache.h"

namespace ringlet::model {
namespace {

// Threads, because containers often forbid io_uring. An SSD needs about 64 reads under way to reach
// its rate, which only a large step can supply.
int ReadersFor(int64_t max_request_rows) { return max_request_rows >= 1 << 14 ? 64 : 24; }

constexpr int64_t kStackBytes = 128 * kKiB;  // The least that aarch64 allows.
constexpr int64_t kSundryBytes = 64 * kKiB;  // Paths, handles and the allocator's rounding.
constexpr auto kPatienceAtExit = std::chrono::seconds(1);

// Waiting hints, reads under way and a request cannot together run out of these.
int64_t SlotsFor(int64_t cache_rows, int64_t max_request_rows) {
  return cache_rows + ReadersFor(max_request_rows) + max_request_rows;
}

void CheckFits(const RowPlane& plane, int64_t rows) {
  RINGLET_CHECK(plane.offset >= 0 && plane.row_bytes > 0);
  if ((plane.file->size() - plane.offset) / plane.row_bytes < rows) {
    throw InputError(
        "{} has {} bytes, too few for {} rows of {} from byte {}. Copy or download the file again.",
        plane.file->path().string(), plane.file->size(), rows, plane.row_bytes, plane.offset);
  }
}

}  // namespace

void RowPlane::MakeResident(int64_t first, int64_t count, FunctionRef<void()> between_reads) {
  constexpr int64_t kPieceBytes = 4 * kMiB;
  CheckFits(*this, first + count);
  const UncachedFile uncached(*file);
  std::vector<std::byte> rows(count * row_bytes);
  std::vector<std::byte> scratch(UncachedFile::ScratchFor(std::min(kPieceBytes, std::ssize(rows))));
  for (int64_t done = 0; done < std::ssize(rows); done += kPieceBytes) {
    between_reads();
    const std::span piece =
        std::span(rows).subspan(done, std::min(kPieceBytes, std::ssize(rows) - done));
    if (const auto failure = uncached.ReadAt(offset + first * row_bytes + done, piece, scratch))
      throw Error("{}", uncached.Explain(*failure));
  }
  resident = std::make_shared<const std::vector<std::byte>>(std::move(rows));
  first_resident = first;
}

class RowStore::Shared {
 public:
  Shared(std::span<const RowPlane> planes, int64_t table_rows, int64_t cache_rows,
         int64_t max_request_rows)
      : table_rows_(table_rows),
        max_hints_(cache_rows),
        max_request_rows_(max_request_rows),
        cache_(SlotsFor(cache_rows, max_request_rows)) {
    for (const RowPlane& plane : planes) {
      if (!plane.constant) CheckFits(plane, std::min(plane.rows, table_rows));
      planes_.push_back({plane, UncachedFile(*plane.file)});
      if (plane.first_row == 0) row_bytes_ += plane.row_bytes;
    }
    slots_.resize(SlotsFor(cache_rows, max_request_rows) * row_bytes_);
    scratch_.resize(ReadersFor(max_request_rows) * UncachedFile::ScratchFor(row_bytes_));
    request_.reserve(max_request_rows);
  }

  void Prefetch(std::span<const int64_t> rows) {
    std::unique_lock lock(mutex_);
    for (const int64_t row : rows) cache_.Hint(Checked(row), max_hints_);
    WakeReaders(std::move(lock));
  }

  void Request(std::span<const int64_t> rows, std::span<std::byte> into, int64_t run, int64_t gap) {
    RINGLET_CHECK(std::ssize(rows) <= max_request_rows_);
    RINGLET_CHECK(rows.empty() || std::ssize(into) >= std::ssize(rows) * row_bytes_ +
                                                          (std::ssize(rows) - 1) / run * gap);
    std::unique_lock lock(mutex_);
    EndRequest();
    for (const int64_t row : rows) request_.push_back(cache_.Hold(Checked(row)));
    std::tie(into_, run_, gap_) = std::tie(into, run, gap);
    WakeReaders(std::move(lock));
  }

  void Wait(TimePoint deadline, FunctionRef<void()> on_progress) {
    constexpr auto kSlice = std::chrono::milliseconds(100);
    std::unique_lock lock(mutex_);
    const auto settled = [&] { return failure_ || cache_.awaited() == 0; };
    while (!settled() && Clock::now() < deadline) {
      const int64_t awaited = cache_.awaited();
      settled_.wait_until(lock, std::min<TimePoint>(deadline, Clock::now() + kSlice), settled);
      if (cache_.awaited() == awaited) continue;
      lock.unlock();
      on_progress();
      lock.lock();
    }
    const std::optional<Failure> failure = failure_;
    const int64_t late = cache_.awaited();
    if (!failure && late == 0) {
      lock.unlock();  // Held slots do not change.
      for (int64_t i = 0; const Slot slot : request_) {
        std::ranges::copy(BytesOf(slot), &into_[i * row_bytes_ + i / run_ * gap_]);
        ++i;
      }
      lock.lock();
    }
    EndRequest();
    if (failure) throw Error("{}", failure->file->Explain(failure->cause));
    if (late > 0) {
      throw Error(
          "{} rows of {} were not read in time. Check the disk, and keep the file on a local SSD.",
          late, planes_.front().uncached.path().string());
    }
    lock.unlock();
    // After the reads, since a write moves the stamp before it moves any byte.
    for (const Plane& plane : planes_) {
      if (!FileStamp::Of(plane.uncached.descriptor()).Continues(plane.stamp))
        throw Error("{} may have changed while it was in use.", plane.uncached.path().string());
    }
  }

  // The life of a reader.
  void Read() {
    const int64_t scratch_bytes = UncachedFile::ScratchFor(row_bytes_);
    std::unique_lock lock(mutex_);
    const auto scratch = std::span(scratch_).subspan(started_++ * scratch_bytes, scratch_bytes);
    for (;;) {
      work_.wait(lock, [&] { return stopping_ || cache_.queued() > 0; });
      if (stopping_) return;
      const Slot slot = cache_.BeginRead();
      const int64_t row = cache_.row(slot);
      ++reading_;
      lock.unlock();
      const std::optional<Failure> failure = ReadRow(row, BytesOf(slot), scratch);
      lock.lock();
      --reading_;
      cache_.EndRead(slot, !failure);
      const bool held = cache_.held(slot);
      if (held && failure) failure_ = failure;
      if (stopping_ || (held && (failure || cache_.awaited() == 0))) settled_.notify_one();
    }
  }

  int64_t reads() const { return reads_; }

  // False if a reader is still waiting for the disk at the deadline.
  bool Stop(TimePoint deadline) {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    work_.notify_all();
    return settled_.wait_until(lock, deadline, [&] { return reading_ == 0; });
  }

 private:
  using Slot = RowCache::Slot;
  struct Plane : RowPlane {
    UncachedFile uncached;
  };
  struct Failure {
    const UncachedFile* file;
    UncachedFile::Failure cause;
  };

  int64_t Checked(int64_t row) const {
    RINGLET_CHECK(row >= 0 && row < table_rows_);
    return row;
  }

  std::span<std::byte> BytesOf(Slot slot) {
    return std::span(slots_).subspan(slot * row_bytes_, row_bytes_);
  }

  std::optional<Failure> ReadRow(int64_t row, std::span<std::byte> into,
                                 std::span<std::byte> scratch) {
    for (const Plane& plane : planes_) {
      if (row < plane.first_row || row - plane.first_row >= plane.rows) continue;
      const std::span part = into.first(plane.row_bytes);
      into = into.subspan(plane.row_bytes);
      if (plane.constant) {
        std::ranges::fill(part, *plane.constant);
        continue;
      }
      if (plane.resident) {
        std::copy_n(&plane.resident->at((row - plane.first_resident) * plane.row_bytes),
                    plane.row_bytes, part.begin());
        continue;
      }
      ++reads_;
      if (const auto cause = plane.uncached.ReadAt(
              plane.offset + (row - plane.first_row) * plane.row_bytes, part, scratch))
        return Failure{&plane.uncached, *cause};
    }
    return std::nullopt;
  }

  void WakeReaders(std::unique_lock<std::mutex> lock) {
    const int64_t queued = cache_.queued();
    lock.unlock();
    if (queued >= ReadersFor(max_request_rows_)) return work_.notify_all();
    for (int64_t i = 0; i < queued; ++i) work_.notify_one();
  }

  void EndRequest() {
    for (const Slot slot : request_) cache_.Release(slot);
    request_.clear();
    failure_.reset();
  }

  const int64_t table_rows_, max_hints_, max_request_rows_;
  std::vector<Plane> planes_;
  int64_t row_bytes_ = 0;
  std::vector<std::byte> slots_;    // A slot that is being read belongs to its reader.
  std::vector<std::byte> scratch_;  // A part for each reader.
  std::vector<Slot> request_;       // This and the next three belong to Request and Wait.
  std::span<std::byte> into_;
  int64_t run_ = 1, gap_ = 0;
  std::atomic<int64_t> reads_ = 0;

  std::mutex mutex_;  // Guards all below, and is never held over a read.
  std::condition_variable work_, settled_;
  RowCache cache_;
  std::optional<Failure> failure_;  // Of a requested row.
  int started_ = 0, reading_ = 0;
  bool stopping_ = false;
};

// Not std::thread, whose stack cannot be bounded.
class RowStore::Readers {
 public:
  explicit Readers(std::shared_ptr<Shared> shared, int count) : shared_(std::move(shared)) {
    threads_.reserve(count);
  }
  Readers(const Readers&) = delete;
  Readers& operator=(const Readers&) = delete;

  ~Readers() {
    const bool idle = shared_->Stop(Clock::now() + kPatienceAtExit);
    for (const pthread_t thread : threads_) {
      idle ? pthread_join(thread, nullptr) : pthread_detach(thread);
    }
  }

  void StartOne() {
    auto share = std::make_unique<std::shared_ptr<Shared>>(shared_);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    pthread_t thread{};
    const int error = pthread_create(&thread, &attributes, Run, share.get());
    pthread_attr_destroy(&attributes);
    if (error != 0) {
      throw Error("Cannot start a thread to read Engram rows: {}. Raise the limit on processes.",
                  ErrnoText(error));
    }
    std::ignore = share.release();
    threads_.push_back(thread);
  }

 private:
  static void* Run(void* argument) {
    const std::unique_ptr<std::shared_ptr<Shared>> share(
        static_cast<std::shared_ptr<Shared>*>(argument));
    (*share)->Read();
    return nullptr;
  }

  std::shared_ptr<Shared> shared_;
  std::vector<pthread_t> threads_;
};

RowStore::RowStore(const std::vector<RowPlane>& planes, int64_t table_rows, int64_t cache_rows,
                   int64_t max_request_rows) {
  RINGLET_CHECK(!planes.empty() && table_rows >= 0 && cache_rows >= 0 && max_request_rows >= 0);
  shared_ = std::make_shared<Shared>(planes, table_rows, cache_rows, max_request_rows);
  const int readers = ReadersFor(max_request_rows);
  readers_ = std::make_unique<Readers>(shared_, readers);
  for (int i = 0; i < readers; ++i) readers_->StartOne();
}

RowStore::~RowStore() = default;

int64_t RowStore::BytesFor(int64_t row_bytes, int64_t cache_rows, int64_t max_request_rows) {
  const int64_t slots = SlotsFor(cache_rows, max_request_rows);
  return slots * row_bytes + RowCache::BytesFor(slots) + max_request_rows * sizeof(RowCache::Slot) +
         ReadersFor(max_request_rows) * (kStackBytes + UncachedFile::ScratchFor(row_bytes)) +
         kSundryBytes;
}

void RowStore::Prefetch(std::span<const int64_t> rows) { shared_->Prefetch(rows); }

void RowStore::Request(std::span<const int64_t> rows, std::span<std::byte> into, int64_t run,
                       int64_t gap) {
  shared_->Request(rows, into, run, gap);
}

int64_t RowStore::reads() const { return shared_->reads(); }

void RowStore::Wait(TimePoint deadline, FunctionRef<void()> on_progress) {
  shared_->Wait(deadline, on_progress);
}

}  // namespace ringlet::model
