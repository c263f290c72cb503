#include "kernels/cuda/proxy.h"

#include "core/error.h"
#include "core/os/cores.h"
#include "core/spin.h"

namespace ringlet::kernels::cuda {
namespace {

// More than two steps of the deepest model have, so that posting a CUDA graph's errands never
// blocks.
constexpr size_t kMaxErrands = 1 << 16;
constexpr int kCoresToSpareOne = 4;

}  // namespace

Proxy::Proxy(Signals& signals)
    : signals_(signals), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Proxy::Post(const Errand& errand) {
  std::unique_lock lock(mutex_);
  WaitUntilFewerThan(kMaxErrands, lock);
  if (failure_) std::rethrow_exception(failure_);
  errands_.push_back(errand);
  changed_.notify_all();
}

void Proxy::Check() {
  const std::lock_guard lock(mutex_);
  if (std::atomic_ref(signals_.gave_up).load() != 0) {
    Fail(std::make_exception_ptr(Error(
        "A kernel gave up waiting for the ring or for Engram's rows. Check this node's load.")));
  }
  if (failure_) std::rethrow_exception(failure_);
}

void Proxy::Wait() {
  Check();
  std::unique_lock lock(mutex_);
  WaitUntilFewerThan(1, lock);
  if (failure_) std::rethrow_exception(failure_);
}

void Proxy::Settle() noexcept {
  std::unique_lock lock(mutex_);
  if (!errands_.empty()) Fail(std::make_exception_ptr(Error("The GPU's work was abandoned.")));
  WaitUntilFewerThan(1, lock);
}

// Each errand has a deadline of its own.
void Proxy::WaitUntilFewerThan(size_t errands, std::unique_lock<std::mutex>& lock) {
  changed_.wait(lock, [&] { return errands_.size() < errands; });
}

void Proxy::Fail(std::exception_ptr failure) {
  if (!failure_) failure_ = std::move(failure);
  std::atomic_ref(signals_.aborted).store(1);
}

void Proxy::Run(const std::stop_token& stop) {
  if (PinToFastestCores() >= kCoresToSpareOne) Spin::StayAwake();
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !errands_.empty(); })) {
    if (!failure_) {
      const Errand errand = errands_.front();
      lock.unlock();
      try {
        Do(errand);
        lock.lock();
      } catch (...) {
        lock.lock();
        Fail(std::current_exception());
      }
    }
    errands_.pop_front();
    changed_.notify_all();
  }
}

// The thread that drives the device has the deadline, and settles the proxy when it passes.
void Proxy::AwaitDevice() {
  ++calls_made_;
  for (Spin spin; std::atomic_ref(signals_.calls_due).load() < calls_made_;) {
    if (std::atomic_ref(signals_.aborted).load() != 0) throw Error("The GPU's work was abandoned.");
    if (!spin.Continue()) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

void Proxy::Do(const Errand& errand) {
  if (const auto* carry = std::get_if<Carry>(&errand)) {
    const uint64_t sequence = next_sequence_.value_or(carry->exchange.sequence());
    next_sequence_ = sequence + 1;
    return carry->movement->Carry(carry->exchange.Numbered(sequence));
  }
  if (const auto* call = std::get_if<Call>(&errand)) {
    AwaitDevice();
    return (*call->task)();
  }
  (*std::get<const std::function<void()>*>(errand))();
  std::atomic_ref(signals_.tasks_done).fetch_add(1, std::memory_order_release);
}

}  // namespace ringlet::kernels::cuda
