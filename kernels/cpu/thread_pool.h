#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "core/function_ref.h"

namespace ringlet::kernels {

// Runs the iterations of a loop on several threads, the caller among them. Between loops the others
// spin briefly, then sleep.
class ThreadPool {
 public:
  // Throws InputError if the system refuses that many threads.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(helpers_.size()) + 1; }

  // Calls body(0) to body(count - 1) in any order, and returns when all are done. `body` must not
  // throw. Allocates nothing.
  template <class Body>
  void For(int64_t count, const Body& body) {
    if (count <= 1 || helpers_.empty()) {
      for (int64_t i = 0; i < count; ++i) body(i);
      return;
    }
    Run({count, body});
  }

 private:
  struct Loop {
    int64_t count;
    FunctionRef<void(int64_t)> body;
  };

  ThreadPool() = default;

  void Run(const Loop& loop);
  void RunUnclaimed();
  void Help();

  // Read only after claiming an iteration, which keeps the loop from ending. A helper that is slow
  // to wake therefore holds nobody up.
  Loop loop_ = {};
  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  alignas(64) std::atomic<int32_t> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> generation_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> helpers_;
};

}  // namespace ringlet::kernels
