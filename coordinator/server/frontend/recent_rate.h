#pragma once

#include <cstdint>
#include <deque>
#include <mutex>

#include "core/clock.h"

namespace ringlet::coordinator {

// How often something has happened lately. Any thread may use it.
class RecentRate {
 public:
  static constexpr auto kWindow = std::chrono::seconds(5);

  void Add(TimePoint now, int64_t count) {
    const std::lock_guard lock(mutex_);
    while (!buckets_.empty() && now - buckets_.front().opened > kWindow) buckets_.pop_front();
    if (buckets_.empty() || now - buckets_.back().opened > kBucket) buckets_.push_back({now});
    buckets_.back().count += count;
  }

  double PerSecond(TimePoint now) const {
    const std::lock_guard lock(mutex_);
    int64_t total = 0;
    for (const Bucket& bucket : buckets_) total += now - bucket.opened > kWindow ? 0 : bucket.count;
    return static_cast<double>(total) / ToSeconds(kWindow);
  }

 private:
  static constexpr auto kBucket = std::chrono::milliseconds(50);  // The error is at most 1%.

  struct Bucket {
    TimePoint opened;
    int64_t count = 0;
  };

  mutable std::mutex mutex_;
  std::deque<Bucket> buckets_;
};

}  // namespace ringlet::coordinator
