#pragma once

#include <cstdint>
#include <vector>

namespace ringlet::model {

// Which row of a table each of a fixed number of slots holds, and which slots to fill next. The
// least recently used row makes way. It has no bytes, file, clock or thread, and allocates nothing
// after construction.
//
// A slot is never given to another row while it is held, queued or being read. The caller keeps the
// number of those within the number of slots.
class RowCache {
 public:
  using Slot = int32_t;

  explicit RowCache(int64_t slots);
  static int64_t BytesFor(int64_t slots);

  // Keeps `row` a while longer or, unless `max_hints` are waiting, queues it behind all held rows.
  void Hint(int64_t row, int64_t max_hints);
  // The slot that has or will have `row`. Holds do not nest: one Release ends them all.
  Slot Hold(int64_t row);
  // A read that has not begun is called off.
  void Release(Slot slot);

  // Takes the first of the queued slots, of which there must be one.
  Slot BeginRead();
  // A row that failed is forgotten, so that the next Hold of it tries again.
  void EndRead(Slot slot, bool succeeded);

  int64_t queued() const { return queued_; }
  // Held slots that are queued or being read.
  int64_t awaited() const { return awaited_; }
  int64_t row(Slot slot) const { return entries_[slot].row; }
  bool held(Slot slot) const { return entries_[slot].held; }

 private:
  static constexpr Slot kNone = -1;

  enum class State : uint8_t { kEmpty, kQueued, kReading, kReady };
  struct Entry {
    int64_t row = 0;
    Slot before = kNone, after = kNone;  // In a circular list. An entry in none points at itself.
    Slot same_bucket = kNone;
    State state = State::kEmpty;
    bool held = false;
  };

  Slot& LinkTo(int64_t row);  // The link that leads to the row's slot, or ends its bucket.
  Slot Claim(int64_t row);
  void Forget(Slot slot);
  void Retire(Slot slot);
  void Unlink(Slot slot);
  void MoveBefore(Slot slot, Slot place);

  // Three entries past the slots head the lists.
  Slot idle_;    // Those that may be reused: the empty, and then the rest from the stalest.
  Slot urgent_;  // Queued and held.
  Slot hinted_;  // Queued and not held.
  std::vector<Entry> entries_;
  std::vector<Slot> buckets_;
  int64_t queued_ = 0, hints_ = 0, awaited_ = 0;
};

}  // namespace ringlet::model
