#pragma once

#include <optional>

#include "core/function_ref.h"
#include "kernels/host/addend.h"
#include "kernels/host/host_memory.h"
#include "kernels/host/second_queue.h"
#include "kernels/ops/backend.h"

namespace ringlet::kernels {

// What the reference and CPU back ends have in common: host memory, the operations that are
// bookkeeping rather than arithmetic, and those that a few primitives make up. Each has ended when
// it returns, but for the exchanges of a Fork.
class HostBackend : public Backend {
 public:
  bool batch_invariant() const final { return true; }
  void KeepInvariant() override {}
  DeviceQueue* queue() final { return nullptr; }

  const MemoryLayout& layout() const final { return kCpuLayout; }
  std::byte* AllocateBytes(int64_t bytes) final { return memory_.Allocate(bytes); }
  std::span<std::byte> AllocatePinned(int64_t bytes) final {
    return {memory_.Allocate(bytes), static_cast<size_t>(bytes)};
  }
  void AttachArena(std::shared_ptr<const Mapping> arena) final;
  int64_t allocated_bytes() const final;
  void Synchronize() final { Join(); }
  void Settle() noexcept final {
    if (second_queue_) second_queue_->Settle();
  }
  void RunGraph(uint64_t, FunctionRef<void()> enqueue) final { enqueue(); }

  // ---- The primitives ----

  // Calls body(0) to body(count - 1), in any order and on any threads.
  virtual void ForEach(int64_t count, FunctionRef<void(int64_t)> body) = 0;

  // y.Row(i)[j] = a[i] . b[j]. Only the distance between the rows of y matters.
  virtual void Dots(Matrix<const float> a, Matrix<const float> b, Matrix<float> y) = 0;
  // y = a * x + b * z. y may be x or z.
  virtual void Combine(float a, const float* x, float b, const float* z, int64_t count,
                       float* y) = 0;
  // y = RMSNorm(x) * weight. `weight` may be null, and y may be x.
  virtual void Normalise(const float* x, const float* weight, float epsilon, int64_t count,
                         float* y) = 0;
  // y may be x.
  virtual void Sigmoids(const float* x, int64_t count, float* y) = 0;
  // As UnpackRow.
  virtual void Widen(const quant::RowFormat& format, const std::byte* row, float* y) = 0;

  // Adds `count` values in the order given. `publish` and `keep` may be null, and `keep` may be an
  // addend. If published as BF16, the sum is kept as rounded.
  virtual void AddFloats(std::span<const Addend> addends, int64_t count, void* publish,
                         bool publish_bf16, float* keep) = 0;

  // The largest of 1 to kVocabularyUnit values, and the sum of exp(value - largest). Values of
  // -infinity add nothing, even if there are no others.
  virtual std::pair<float, float> MaxAndSumExp(const float* values, int64_t count) = 0;

 protected:
  HostBackend();

  // Routers and RoPE call the system's mathematical functions, whose last bits may change from one
  // release to the next. This tells such releases apart.
  static std::string MathLibraryMark();

 private:
  HostMemory memory_;
  int64_t arena_bytes_ = 0;
  std::optional<SecondQueue> second_queue_;  // Once there are links.
};

// Each binds the kernels in the file of its name.
void BindKvCache(HostBackend& host);
void BindDrafts(HostBackend& host);
void BindEngram(HostBackend& host);
void BindHyperConnections(HostBackend& host);
void BindRouting(HostBackend& host);
void BindRows(HostBackend& host);
void BindSampling(HostBackend& host);
void BindStreams(HostBackend& host);

// WriteKvCache, for a cache that KvRow addresses.
void WriteKvRows(HostBackend& host, Matrix<const float> keys, Matrix<const float> values,
                 DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                 const KvCache& cache);

// Device::RunExchange, on the calling thread.
void RunSums(HostBackend& host, const transport::Exchange& exchange, transport::Arena arena,
             transport::Movement& movement, void* values);

}  // namespace ringlet::kernels
