#include "model/engram/row_cache.h"

#include <limits>

#include "core/error.h"
#include "core/hash.h"

namespace ringlet::model {
namespace {

constexpr int64_t kLists = 3;

}  // namespace

RowCache::RowCache(int64_t slots) : idle_(slots), urgent_(slots + 1), hinted_(slots + 2) {
  RINGLET_CHECK(slots > 0 && slots + kLists <= std::numeric_limits<Slot>::max());
  entries_.resize(slots + kLists);
  buckets_.resize(slots, kNone);
  for (Slot slot = 0; slot < slots + kLists; ++slot) {
    entries_[slot].before = entries_[slot].after = slot;
  }
  for (Slot slot = 0; slot < slots; ++slot) MoveBefore(slot, idle_);
}

int64_t RowCache::BytesFor(int64_t slots) {
  return (slots + kLists) * sizeof(Entry) + slots * sizeof(Slot);
}

void RowCache::Hint(int64_t row, int64_t max_hints) {
  if (const Slot slot = LinkTo(row); slot != kNone) {
    if (entries_[slot].state == State::kReady && !held(slot)) Retire(slot);
  } else if (hints_ < max_hints) {
    Claim(row);
  }
}

RowCache::Slot RowCache::Hold(int64_t row) {
  Slot slot = LinkTo(row);
  if (slot == kNone) slot = Claim(row);
  Entry& entry = entries_[slot];
  if (entry.held) return slot;
  entry.held = true;
  if (entry.state != State::kReady) ++awaited_;
  if (entry.state == State::kQueued) {
    --hints_;
    MoveBefore(slot, urgent_);
  } else {
    Unlink(slot);
  }
  return slot;
}

void RowCache::Release(Slot slot) {
  Entry& entry = entries_[slot];
  if (!entry.held) return;
  entry.held = false;
  if (entry.state == State::kQueued || entry.state == State::kReading) --awaited_;
  if (entry.state == State::kQueued) {
    --queued_;
    Forget(slot);
  }
  if (entry.state != State::kReading) Retire(slot);
}

RowCache::Slot RowCache::BeginRead() {
  RINGLET_CHECK(queued_ > 0);
  const Slot slot = entries_[queued_ > hints_ ? urgent_ : hinted_].after;
  --queued_;
  if (!held(slot)) --hints_;
  entries_[slot].state = State::kReading;
  Unlink(slot);
  return slot;
}

void RowCache::EndRead(Slot slot, bool succeeded) {
  entries_[slot].state = State::kReady;
  if (!succeeded) Forget(slot);
  if (held(slot)) {
    --awaited_;
  } else {
    Retire(slot);
  }
}

RowCache::Slot& RowCache::LinkTo(int64_t row) {
  Slot* link = &buckets_[Mix(0, row) % buckets_.size()];
  while (*link != kNone && entries_[*link].row != row) link = &entries_[*link].same_bucket;
  return *link;
}

// Gives the stalest slot to `row`, and queues it as a hint.
RowCache::Slot RowCache::Claim(int64_t row) {
  const Slot slot = entries_[idle_].after;
  RINGLET_CHECK(slot != idle_);
  Entry& entry = entries_[slot];
  if (entry.state != State::kEmpty) Forget(slot);
  LinkTo(row) = slot;
  entry.row = row;
  entry.same_bucket = kNone;
  entry.state = State::kQueued;
  ++queued_;
  ++hints_;
  MoveBefore(slot, hinted_);
  return slot;
}

void RowCache::Forget(Slot slot) {
  LinkTo(row(slot)) = entries_[slot].same_bucket;
  entries_[slot].state = State::kEmpty;
}

void RowCache::Retire(Slot slot) {
  MoveBefore(slot, entries_[slot].state == State::kEmpty ? entries_[idle_].after : idle_);
}

void RowCache::Unlink(Slot slot) {
  Entry& entry = entries_[slot];
  entries_[entry.before].after = entry.after;
  entries_[entry.after].before = entry.before;
  entry.before = entry.after = slot;
}

void RowCache::MoveBefore(Slot slot, Slot place) {
  Unlink(slot);
  Entry& entry = entries_[slot];
  entry.before = entries_[place].before;
  entry.after = place;
  entries_[entry.before].after = entries_[place].before = slot;
}

}  // namespace ringlet::model
