#include "kernels/cpu/thread_pool.h"

#include <system_error>

#include "core/error.h"
#include "core/spin.h"

namespace ringlet::kernels {

// Delegating makes a failure run the destructor, without which the started helpers never end.
ThreadPool::ThreadPool(int threads) : ThreadPool() {
  try {
    for (int i = 1; i < threads; ++i) helpers_.emplace_back([this] { Help(); });
  } catch (const std::system_error& error) {
    throw InputError("Cannot start {} threads: {}. Lower --threads.", threads, error.what());
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
}

void ThreadPool::Run(const Loop& loop) {
  loop_ = loop;
  unfinished_ = static_cast<int32_t>(loop.count);
  unclaimed_ = loop.count;
  ++generation_;
  generation_.notify_all();
  RunUnclaimed();
  Spin spin;
  for (int32_t left = unfinished_; left > 0; left = unfinished_) {
    if (!spin.Continue()) unfinished_.wait(left);
  }
}

void ThreadPool::RunUnclaimed() {
  for (int64_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    loop_.body(loop_.count - left);
    if (--unfinished_ == 0) unfinished_.notify_one();
    left = unclaimed_;
  }
}

void ThreadPool::Help() {
  for (uint32_t seen = 0; !stopping_; RunUnclaimed()) {
    for (Spin spin; generation_ == seen;) {
      if (!spin.Continue()) generation_.wait(seen);
    }
    seen = generation_;
  }
}

}  // namespace ringlet::kernels
