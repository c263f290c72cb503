#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string_view>
#include <vector>

#include "model/hub/byte_range.h"
#include "model/hub/timer.h"

namespace ringlet::model::hub {

// Deals out the ranges of a file to any number of producers, and gives their bytes in order to one
// consumer. It holds at most `slots` ranges, so producers cannot run further ahead than that.
class ReorderBuffer {
 public:
  ReorderBuffer(ByteRange whole, int64_t range_bytes, int64_t slots);

  // The next range, once there is room for it. Empty if none is left or `stop` is requested. The
  // wait ends when the earliest range arrives, or when its producer gives up and requests `stop`.
  std::optional<ByteRange> Claim(const std::stop_token& stop);

  // Adds to what has arrived of a claimed range.
  void Append(ByteRange range, std::string_view piece);

  // Gives `sink` the next bytes, and counts them. It waits up to `timeout` for enough to be worth
  // a write, and then takes what there is, which may be nothing.
  int64_t Drain(const ByteSink& sink, Duration timeout, const std::stop_token& stop);

  int64_t received() const;  // In all, in order or not.

 private:
  int64_t SlotOf(int64_t position) const;
  char* AddressOf(int64_t position) const;
  ByteRange RangeOf(int64_t position) const;
  ByteRange Ready() const;
  bool WorthDraining() const;

  const ByteRange whole_;
  const int64_t range_bytes_;
  const int64_t slots_;
  // Copied into and out of without the lock: a slot's producer owns what is past its `filled_`.
  const std::unique_ptr<char[]> bytes_;

  mutable std::mutex mutex_;
  std::condition_variable_any slot_freed_;
  std::condition_variable_any bytes_ready_;
  std::vector<int64_t> filled_;  // By slot.
  int64_t claimed_;              // This and the next are positions in the file.
  int64_t drained_;
  int64_t received_ = 0;
};

}  // namespace ringlet::model::hub
