#pragma once

#include <map>
#include <optional>
#include <vector>

#include "kernels/cuda/cublas.h"
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/instructions.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/proxy.h"
#include "kernels/cuda/stream.h"
#include "kernels/cuda/transit.h"

namespace ringlet::kernels::cuda {

// Workspace, which any one operation may use as it likes.
struct Scratch {
  static constexpr int64_t kCounters = 1024;

  std::byte* data = nullptr;
  int64_t bytes = 0;
  unsigned* counters = nullptr;  // For LastToArrive. They are zero between operations.
  // Allows split-K and split-KV to have more splits as the batch shrinks.
  bool may_split = true;
};

// Counters that kernels keep on the device, so that a CUDA graph replays with no new arguments.
struct Progress {
  uint64_t sequence;  // Of the next exchange.
  uint64_t tasks_awaited;
  uint64_t calls_made;
  unsigned arrivals;  // For the exchanges' LastToArrive, as they may run beside other kernels.
  bool broken;        // A wait has failed, so no later sum is right.
};

// What a kernel needs to take part in one exchange. exchange.cuh has its functions.
struct Exchanging {
  transport::Exchange exchange;  // With any number: the device has the true one.
  std::byte* arena;
  Progress* progress;
  Signals* signals;
  uint64_t patience;  // Nanoseconds.
};

// Every operation is kernels on one CUDA stream, or on a second in a Fork. An instance serves one
// ring in its life.
class CudaBackend final : public Backend, private DeviceQueue {
 public:
  // The calling thread's device is `gpu`, and that thread drives it.
  CudaBackend(Gpu gpu, Activations activations, const CudaSizes& sizes);
  ~CudaBackend() override;

  std::string arithmetic() const override { return gpu_.arithmetic; }
  bool batch_invariant() const override { return !scratch_.may_split; }
  void KeepInvariant() override {
    scratch_.may_split = false;
    choice_ = {};
  }
  int multiprocessors() const override { return gpu_.multiprocessors; }
  Readiness ReadinessOf(KernelSlot slot, KernelCandidate candidate) override;
  void Use(const KernelChoice& choice) override;
  DeviceQueue* queue() override { return this; }

  const MemoryLayout& layout() const override { return kCudaLayout; }
  std::byte* AllocateBytes(int64_t bytes) override { return memory_.OnDevice(bytes); }
  std::span<std::byte> AllocatePinned(int64_t bytes) override;
  void AttachArena(std::shared_ptr<const Mapping> arena) override;
  int64_t allocated_bytes() const override { return memory_.allocated_bytes() - own_bytes_; }
  void WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                  const quant::PackedMatrix& piece) override;
  void Synchronize() override;
  void Settle() noexcept override;
  void RunGraph(uint64_t key, FunctionRef<void()> enqueue) override;

  // For the kernels' launchers.
  Stream& stream() { return forking() ? second_stream_ : stream_; }
  const Scratch& scratch() const { return scratch_; }
  bool may_round() const { return may_round_; }
  const KernelChoice& choice() const { return choice_; }
  bool Tuned(KernelSlot slot) const { return choice_.of[slot] != KernelCandidate::kGeneral; }
  // Only if it was chosen.
  Cublas& cublas() const { return *cublas_; }
  // Before the kernels of an exchange, or of one phase of it. It is in exchange.cu.
  Exchanging Enter(const transport::Exchange& exchange, transport::Movement& movement);

 private:
  struct CapturedGraph {
    OwnedGraphExec graph;  // Null until the key's second use, which captures it.
    std::vector<Proxy::Errand> errands;
    uint64_t last_use = 0;
  };

  void* handle() override { return stream().Lend(); }
  int64_t Mark() override { return stream_.Mark(); }
  bool Await(int64_t mark, FunctionRef<bool()> give_up) override;
  void Watch(std::function<void(Duration)> watch) override;
  void OnProgress(std::function<void()> sign) override;
  bool capturing() const override { return stream_.capturing(); }
  void DropGraphs() override { graphs_.clear(); }
  void Stamp(uint64_t* nanoseconds) override;  // It is in instructions.cu.

  void BindCopies();
  // exchange.cu
  void EnqueueExchange(const transport::Exchange& exchange, transport::Movement& movement,
                       void* values);
  void EnqueueAwait(const std::function<void()>& task);
  void EnqueueCall(const std::function<void()>& task);

  // To the proxy thread, or into the CUDA graph that is being captured.
  void Post(const Proxy::Errand& errand);

  Gpu gpu_;
  bool may_round_;
  Memory memory_;
  Stream stream_;
  Stream second_stream_{/*urgent=*/true};
  Scratch scratch_;
  Progress* progress_;
  Signals* signals_;
  Transit transit_;
  int64_t own_bytes_;  // Those above, which a plan does not count.

  KernelChoice choice_;
  std::optional<Instructions> instructions_;  // Found when first needed, as is the next.
  const char* cublas_file_;
  std::unique_ptr<Cublas> cublas_;

  std::byte* arena_ = nullptr;  // As kernels see it.
  bool has_exchanged_ = false;

  std::map<uint64_t, CapturedGraph> graphs_;
  uint64_t graph_runs_ = 0;
  std::vector<Proxy::Errand> captured_errands_;
  Proxy proxy_;
};

// Each binds the kernels in the file of its name.
void BindAttention(CudaBackend& gpu);
void BindDeltaRule(CudaBackend& gpu);
void BindDrafts(CudaBackend& gpu);
void BindEngram(CudaBackend& gpu);
void BindKvCache(CudaBackend& gpu);
void BindHyperConnections(CudaBackend& gpu);
void BindIndexer(CudaBackend& gpu);
void BindGemm(CudaBackend& gpu);
void BindRouting(CudaBackend& gpu);
void BindRows(CudaBackend& gpu);
void BindSampling(CudaBackend& gpu);
void BindStreams(CudaBackend& gpu);

}  // namespace ringlet::kernels::cuda
