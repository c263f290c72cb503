#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "core/clock.h"
#include "core/function_ref.h"
#include "core/os/mapping.h"
#include "kernels/ops/memory_layout.h"
#include "kernels/ops/op.h"
#include "kernels/ops/views.h"
#include "quant/packed_matrix.h"
#include "transport/schedule/exchange.h"

namespace ringlet::kernels {

// The queue of a device that works apart from the host, for a library that adds work of its own.
class DeviceQueue {
 public:
  virtual ~DeviceQueue() = default;

  // Of the second queue, during Device::Fork.
  virtual void* handle() = 0;

  // Names the present end of the queue.
  virtual int64_t Mark() = 0;
  // As Device::Synchronize, for what came before `mark`. False if `give_up` said so first.
  virtual bool Await(int64_t mark, FunctionRef<bool()> give_up) = 0;

  // `watch` is called all through each wait for the device, with the time since its last progress.
  // It may throw to end the wait. An empty one removes the last.
  virtual void Watch(std::function<void(Duration stalled)> watch) = 0;
  // `sign` is called during waits for the device, each time that has finished a few operations.
  virtual void OnProgress(std::function<void()> sign) = 0;
  // Whether what is enqueued now is captured in a CUDA graph.
  virtual bool capturing() const = 0;
  // Drops the captured graphs, and with them any hold on the library's objects.
  virtual void DropGraphs() = 0;
  // Enqueues a write of the device's clock to pinned memory. A CUDA graph may hold it.
  virtual void Stamp(uint64_t* nanoseconds) = 0;
};

// A short all-reduce of floats, to be run in its two phases with no other exchange between them.
struct OpenSum {
  transport::Exchange publishing;
  transport::Exchange adding;
  transport::Arena arena;
  transport::Movement* movement;
};

// A device's memory, its queue and its graphs. One thread drives it.
class Device : public virtual OpTable {
 public:
  virtual ~Device() = default;

  // ---- Memory: zeroed, and the device's until it is destroyed. ----

  virtual const MemoryLayout& layout() const = 0;
  virtual std::byte* AllocateBytes(int64_t bytes) = 0;
  // The host's, which kernels and CopyBytes can reach too.
  virtual std::span<std::byte> AllocatePinned(int64_t bytes) = 0;
  Weight AllocateWeight(const quant::WeightFormat& format, int64_t rows, int64_t cols) {
    return AllocateWeightFor(FastestKernelFor(format.encoding), format, rows, cols);
  }
  // `kernel` is the fastest one or, to check that against, the general one.
  virtual Weight AllocateWeightFor(WeightKernel kernel, const quant::WeightFormat& format,
                                   int64_t rows, int64_t cols);
  KvCache AllocateCache(const quant::RowFormat& format, int64_t pages, int64_t heads);
  // Lets the device reach the arena of a ring's links, which then counts as allocated.
  virtual void AttachArena(std::shared_ptr<const Mapping> arena) = 0;
  // With the layout's padding.
  virtual int64_t allocated_bytes() const = 0;

  // Fills a piece of a weight from host memory, and returns when that may be reused. A piece is cut
  // at its format's units and at whole panels. It has whole rows or, in EXL3, whole columns, and in
  // MXFP4-CSF both. Unlike all else, several threads may call this at one time.
  virtual void WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                          const quant::PackedMatrix& piece) = 0;

  // ---- The queue ----

  // Null if each operation has ended when it returns.
  virtual DeviceQueue* queue() = 0;
  // Waits for all that was enqueued. A failed collective throws Error here, if not before.
  virtual void Synchronize() = 0;
  // Gives up on what is enqueued, and returns once no Movement or host task of it is in use.
  virtual void Settle() noexcept = 0;

  // The host's side of an upload is free again at once. That of a download is written by the wait
  // for it.
  Op<void(void* device, const void* host, int64_t bytes)> UploadBytes{this, "UploadBytes"};
  Op<void(void* host, const void* device, int64_t bytes)> DownloadBytes{this, "DownloadBytes"};
  Op<void(void* device, int64_t bytes)> ZeroBytes{this, "ZeroBytes"};
  // Within the device's memory and its pinned memory.
  Op<void(void* to, const void* from, int64_t bytes)> CopyBytes{this, "CopyBytes"};

  // Holds back all later operations until `task` has returned, perhaps on another thread. What it
  // throws is thrown here or by Synchronize. It must live as long as it is enqueued or captured.
  Op<void(const std::function<void()>& task)> AwaitHost{this, "AwaitHost"};
  // The converse: `task` runs once all earlier operations have ended, and holds nothing back.
  Op<void(const std::function<void()>& task)> CallHost{this, "CallHost"};

  // The arithmetic of one exchange, or of one phase: publishes, waits and adds as its schedule
  // says, in place. `values` are int64 for Wire::kInt64 and floats otherwise. An F32 that is only
  // passed on keeps its bits.
  Op<void(const transport::Exchange& exchange, transport::Arena arena,
          transport::Movement& movement, void* values)>
      RunExchange{this, "RunExchange"};

  // Puts the collectives that `enqueue` makes on a second queue. They begin once all earlier
  // operations have ended, and run beside later ones until Join. No graph may hold them.
  void Fork(FunctionRef<void()> enqueue);
  // Later operations wait for the second queue. A collective outside Fork must call this first.
  void Join() {
    if (!forking_ && std::exchange(forked_, false)) AwaitSecondQueue();
  }
  bool forking() const { return forking_; }
  Op<void()> BeginSecondQueue{this, "Fork"};
  Op<void()> AwaitSecondQueue{this, "Join"};

  // Calls `enqueue`, or replays the CUDA graph that an earlier call with the same key captured. So
  // the key must stand for every argument of those operations. They include no Upload, Download
  // or wait.
  virtual void RunGraph(uint64_t key, FunctionRef<void()> enqueue) = 0;

  // ---- The same, for typed memory ----

  template <class T>
  DeviceSpan<T> Allocate(int64_t count) {
    return {reinterpret_cast<T*>(AllocateBytes(count * int64_t{sizeof(T)})), count};
  }
  // Returns the part of `device` that is written.
  template <class T>
  DeviceSpan<T> Upload(DeviceSpan<T> device, std::type_identity_t<std::span<const T>> host) {
    RINGLET_CHECK(std::ssize(host) <= device.size);
    UploadBytes(device.data, host.data(), static_cast<int64_t>(host.size_bytes()));
    return device.First(std::ssize(host));
  }
  // Allocates and fills, for set-up: it waits for the device.
  template <class T>
  DeviceSpan<T> Store(std::type_identity_t<std::span<const T>> host) {
    const DeviceSpan<T> device = Upload(Allocate<T>(std::ssize(host)), host);
    Synchronize();
    return device;
  }
  template <class T>
  void Download(std::remove_const_t<T>* host, DeviceSpan<T> device) {
    DownloadBytes(host, device.data, device.size * int64_t{sizeof(T)});
  }
  template <class T>
  void Zero(DeviceSpan<T> device) {
    ZeroBytes(device.data, device.size * int64_t{sizeof(T)});
  }

 private:
  bool forking_ = false;
  bool forked_ = false;
};

}  // namespace ringlet::kernels
