#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

namespace ringlet::model::hub {

// Where the hub redirects a file to. The hub's rate limit counts redirects and not the requests
// that follow them, so all the ranges of a file share one until it expires. Thread-safe.
class SignedUrl {
 public:
  struct Lease {
    std::string url;  // Secret. Empty if each request must start at the hub.
    int64_t generation = 0;
  };

  explicit SignedUrl(std::string url) : current_{std::move(url)} {}

  // If the URL has expired, one caller runs `renew` while the others wait for its result.
  Lease Get(const std::function<std::string()>& renew) {
    const std::lock_guard lock(mutex_);
    if (expired_) current_ = {renew(), current_.generation + 1};
    expired_ = false;
    return current_;
  }

  // Has no effect if another connection has renewed the URL since `lease`.
  void Expire(const Lease& lease) {
    const std::lock_guard lock(mutex_);
    if (lease.generation == current_.generation) expired_ = true;
  }

  // For a hub that signs each URL for one method or one range.
  void Abandon() {
    const std::lock_guard lock(mutex_);
    current_ = {"", current_.generation + 1};
    expired_ = false;
  }

 private:
  std::mutex mutex_;
  Lease current_;
  bool expired_ = false;
};

}  // namespace ringlet::model::hub
