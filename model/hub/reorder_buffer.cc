#include "model/hub/reorder_buffer.h"

#include <algorithm>

#include "core/check.h"
#include "core/units.h"

namespace ringlet::model::hub {

ReorderBuffer::ReorderBuffer(ByteRange whole, int64_t range_bytes, int64_t slots)
    : whole_(whole),
      range_bytes_(range_bytes),
      slots_(slots),
      bytes_(std::make_unique_for_overwrite<char[]>(std::min(whole.size(), slots * range_bytes))),
      filled_(slots),
      claimed_(whole.begin),
      drained_(whole.begin) {}

std::optional<ByteRange> ReorderBuffer::Claim(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  slot_freed_.wait(lock, stop, [&] {
    return claimed_ == whole_.end || claimed_ < RangeOf(drained_).begin + slots_ * range_bytes_;
  });
  if (claimed_ == whole_.end || stop.stop_requested()) return std::nullopt;
  const ByteRange range = RangeOf(claimed_);
  claimed_ = range.end;
  return range;
}

void ReorderBuffer::Append(ByteRange range, std::string_view piece) {
  int64_t& filled = filled_[SlotOf(range.begin)];  // Nobody else changes it until it is full.
  RINGLET_CHECK(filled + std::ssize(piece) <= range.size());
  std::ranges::copy(piece, AddressOf(range.begin) + filled);
  const std::lock_guard lock(mutex_);
  filled += std::ssize(piece);
  received_ += std::ssize(piece);
  if (range.contains(drained_) && WorthDraining()) bytes_ready_.notify_one();
}

int64_t ReorderBuffer::Drain(const ByteSink& sink, Duration timeout, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (drained_ == whole_.end) return 0;
  bytes_ready_.wait_for(lock, stop, timeout, [&] { return WorthDraining(); });
  const ByteRange ready = Ready();
  if (ready.empty()) return 0;
  lock.unlock();
  sink({AddressOf(ready.begin), static_cast<size_t>(ready.size())});
  lock.lock();
  drained_ = ready.end;
  if (ready.end == RangeOf(ready.begin).end) {
    filled_[SlotOf(ready.begin)] = 0;
    slot_freed_.notify_all();
  }
  return ready.size();
}

int64_t ReorderBuffer::received() const {
  const std::lock_guard lock(mutex_);
  return received_;
}

int64_t ReorderBuffer::SlotOf(int64_t position) const {
  return (position - whole_.begin) / range_bytes_ % slots_;
}

char* ReorderBuffer::AddressOf(int64_t position) const {
  return bytes_.get() + (position - whole_.begin) % (slots_ * range_bytes_);
}

ByteRange ReorderBuffer::RangeOf(int64_t position) const {
  const int64_t begin = position - (position - whole_.begin) % range_bytes_;
  return {begin, std::min(begin + range_bytes_, whole_.end)};
}

ByteRange ReorderBuffer::Ready() const {
  return {drained_, RangeOf(drained_).begin + filled_[SlotOf(drained_)]};
}

bool ReorderBuffer::WorthDraining() const {
  const ByteRange ready = Ready();
  return ready.size() >= kMiB || ready.end == RangeOf(drained_).end;
}

}  // namespace ringlet::model::hub
