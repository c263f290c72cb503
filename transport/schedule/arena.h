#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/units.h"

namespace ringlet::transport {

// A view of the memory through which one rank's collectives pass. The layout is the same on every
// rank: a cache line of control words, then flags, then slots.
//
// Flags and slots come in two halves, which consecutive exchanges use in turn. That is all the
// flow control there is: no rank can finish exchange n + 1 until every rank has begun it, and so
// has finished with the half that n + 2 will overwrite.
class Arena {
 public:
  static constexpr int64_t kLineBytes = 128;
  static constexpr int64_t kFlagWords = 4;  // And so the most rails of one link.
  static constexpr int64_t kMaxSlots = 1024;
  // The most that one exchange carries. A schedule needs slots for up to four times that.
  static constexpr int64_t kMaxMessageBytes = 2 * kMiB;
  static constexpr int64_t kHalfBytes = 4 * kMaxMessageBytes + kMaxSlots * kLineBytes;
  static constexpr int64_t kFlagsOffset = kLineBytes;
  static constexpr int64_t kSlotsOffset = kFlagsOffset + 2 * kMaxSlots * kLineBytes;
  static constexpr int64_t kBytes = kSlotsOffset + 2 * kHalfBytes;

  explicit Arena(std::byte* data) : data_(data) {}

  std::byte* At(int64_t offset) const { return data_ + offset; }

  // A flag holds the sequence number of the last exchange that filled its slot, kFlagWords times
  // over: a slot that arrives in stripes has each rail write its own words after its own bytes.
  // Raising a flag publishes the slot's bytes, to other processes too.
  void Raise(int64_t flag, uint64_t sequence) const {
    for (int64_t i = 0; i < kFlagWords; ++i) {
      Word(flag + 8 * i).store(sequence, std::memory_order_release);
    }
  }
  // By that exchange or a later one: a GPU may run ahead of the thread that moves its bytes.
  bool IsRaised(int64_t flag, uint64_t sequence) const {
    for (int64_t i = kFlagWords; i-- > 0;) {
      if (static_cast<int64_t>(Word(flag + 8 * i).load(std::memory_order_acquire) - sequence) < 0)
        return false;
    }
    return true;
  }

  // Nonzero while the owner sleeps, or is about to, and must be woken by whoever raises a flag.
  std::atomic_ref<uint64_t> sleeping() const { return Word(0); }

 private:
  std::atomic_ref<uint64_t> Word(int64_t offset) const {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(At(offset)));
  }

  std::byte* data_;
};

}  // namespace ringlet::transport
