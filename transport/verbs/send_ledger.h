#pragma once

#include <cstdint>

namespace ringlet::transport {

// Exact accounting for a send queue whose requests are mostly unsignalled. Such a request keeps its
// place until a later, signalled one has been polled, and hardware does not forgive an overflow.
class SendLedger {
 public:
  static constexpr uint64_t kDepth = 128;
  static constexpr uint64_t kSignalEvery = 16;
  static constexpr uint64_t kLongestChain = 2;
  // However full the queue is, a signalled request in it will make room for any chain.
  static_assert(kSignalEvery + 2 * kLongestChain <= kDepth);

  struct Entry {
    uint64_t id;  // For the chain's last request.
    bool signalled;
  };

  explicit SendLedger(uint64_t start = 0) : posted_(start), signalled_(start), retired_(start) {}

  bool HasRoomFor(uint64_t requests) const { return posted_ - retired_ + requests <= kDepth; }
  bool idle() const { return posted_ == retired_; }
  // Whether the completions that were asked for will leave the queue idle.
  bool will_idle() const { return posted_ == signalled_; }

  Entry Post(uint64_t requests, bool must_signal = false) {
    posted_ += requests;
    if (must_signal || posted_ - signalled_ >= kSignalEvery) signalled_ = posted_;
    return {posted_, signalled_ == posted_};
  }

  // A completion frees its own request and all earlier ones.
  void Complete(uint64_t id) { retired_ = id; }

 private:
  uint64_t posted_;
  uint64_t signalled_;
  uint64_t retired_;
};

}  // namespace ringlet::transport
