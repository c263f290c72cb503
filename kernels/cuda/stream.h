#pragma once

#include <array>
#include <functional>

#include "core/clock.h"
#include "core/function_ref.h"
#include "kernels/cuda/runtime.h"

namespace ringlet::kernels::cuda {

// A CUDA stream on which the host never blocks inside the driver, where no deadline could reach it.
class Stream {
 public:
  // The device shows progress each time it has run this many calls.
  static constexpr int64_t kCallsPerMark = 8;

  // The blocks of an `urgent` one start ahead of those that other streams have waiting.
  explicit Stream(bool urgent = false);

  cudaStream_t get() const { return stream_.get(); }

  // As in DeviceQueue.
  void Watch(std::function<void(Duration)> watch) { watch_ = std::move(watch); }
  void OnProgress(std::function<void()> sign) { sign_ = std::move(sign); }

  // To be called with the outcome of each call that enqueues. The driver's queue blocks when it is
  // full, so this waits whenever the host is far ahead.
  void Enqueued(cudaError_t status, std::string_view action);
  // The same, for one of our kernels.
  void Launched(cudaError_t status);

  // Programmatic dependent launch: a kernel that follows one of ours may start before that ends.
  void AllowEarlyStarts(bool allowed) { early_starts_ = allowed; }
  bool starts_early() const { return early_starts_ && after_kernel_; }
  // The handle, for a library that will enqueue work of its own.
  cudaStream_t Lend() {
    after_kernel_ = false;
    return get();
  }

  // As in DeviceQueue.
  int64_t Mark();
  bool Await(int64_t mark, FunctionRef<bool()> give_up = [] { return false; });
  // For all that was enqueued.
  void Wait() { Await(Mark()); }
  // The next that Mark will give, and the last that is known to have been passed.
  int64_t next_mark() const { return marks_made_ + 1; }
  int64_t passed_mark() const { return marks_passed_; }

  // What is enqueued from now on waits for all that `other` has now.
  void Follow(const Stream& other);

  // Captures what `enqueue` enqueues as a CUDA graph, without running it.
  OwnedGraphExec Capture(FunctionRef<void()> enqueue);
  bool capturing() const { return capturing_; }

 private:
  bool AwaitOldestMark(FunctionRef<bool()> give_up);

  OwnedStream stream_;
  std::array<OwnedEvent, 48> marks_;  // Events, reused round-robin as work is enqueued.
  OwnedEvent followed_;
  int64_t marks_made_ = 0;
  int64_t marks_passed_ = 0;
  int64_t enqueued_ = 0;
  bool capturing_ = false;
  bool early_starts_ = false;
  bool after_kernel_ = false;
  std::function<void(Duration)> watch_;
  std::function<void()> sign_;
};

}  // namespace ringlet::kernels::cuda
