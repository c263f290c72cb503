#include "kernels/cuda/cuda_backend.h"

#include <algorithm>

#include "core/tiles.h"

namespace ringlet::kernels::cuda {
namespace {

constexpr size_t kMaxGraphs = 128;

template <class T>
T* As(std::byte* bytes) {
  return reinterpret_cast<T*>(bytes);
}

}  // namespace

CudaBackend::CudaBackend(Gpu gpu, Activations activations, const CudaSizes& sizes)
    : gpu_(std::move(gpu)),
      may_round_(activations == Activations::kMayRound),
      memory_(sizes.slab_bytes),
      scratch_{memory_.OnDevice(sizes.scratch_bytes), sizes.scratch_bytes,
               As<unsigned>(memory_.OnDevice(Scratch::kCounters * sizeof(unsigned)))},
      progress_(As<Progress>(memory_.OnDevice(sizeof(Progress)))),
      signals_(As<Signals>(memory_.Pinned(sizeof(Signals)))),
      transit_(stream_, memory_.Pinned(Transit::kBytes)),
      own_bytes_(memory_.allocated_bytes()),
      cublas_file_(sizes.cublas_file),
      proxy_(*signals_) {
  BindCopies();
  AwaitHost.Bind(std::bind_front(&CudaBackend::EnqueueAwait, this));
  CallHost.Bind(std::bind_front(&CudaBackend::EnqueueCall, this));
  BeginSecondQueue.Bind([this] { second_stream_.Follow(stream_); });
  AwaitSecondQueue.Bind([this] { stream_.Follow(second_stream_); });
  RunExchange.Bind([this](auto& exchange, transport::Arena, auto& movement, void* values) {
    EnqueueExchange(exchange, movement, values);
  });
  BindAttention(*this);
  BindDeltaRule(*this);
  BindDrafts(*this);
  BindEngram(*this);
  BindKvCache(*this);
  BindHyperConnections(*this);
  BindIndexer(*this);
  BindGemm(*this);
  BindRouting(*this);
  BindRows(*this);
  BindSampling(*this);
  BindStreams(*this);
}

CudaBackend::~CudaBackend() {
  proxy_.Settle();
  std::atomic_ref(signals_->aborted).store(1);
  // No kernel waits for anything any more.
  for (const Stream* stream : {&stream_, &second_stream_}) cudaStreamSynchronize(stream->get());
}

std::span<std::byte> CudaBackend::AllocatePinned(int64_t bytes) {
  return {memory_.Pinned(bytes), static_cast<size_t>(bytes)};
}

void CudaBackend::AttachArena(std::shared_ptr<const Mapping> arena) {
  RINGLET_CHECK(arena_ == nullptr);
  arena_ = memory_.Attach(std::move(arena));
}

void CudaBackend::BindCopies() {
  UploadBytes.Bind(std::bind_front(&Transit::Upload, &transit_));
  DownloadBytes.Bind(std::bind_front(&Transit::Download, &transit_));
  CopyBytes.Bind([this](void* to, const void* from, int64_t bytes) {
    if (bytes > 0)
      stream().Enqueued(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream().get()),
                        "copy");
  });
  ZeroBytes.Bind([this](void* device, int64_t bytes) {
    if (bytes > 0)
      stream().Enqueued(cudaMemsetAsync(device, 0, bytes, stream().get()), "zero memory");
  });
}

void CudaBackend::Watch(std::function<void(Duration)> watch) {
  second_stream_.Watch(watch);
  stream_.Watch(std::move(watch));
}

void CudaBackend::OnProgress(std::function<void()> sign) {
  second_stream_.OnProgress(sign);
  stream_.OnProgress(std::move(sign));
}

bool CudaBackend::Await(int64_t mark, FunctionRef<bool()> give_up) try {
  if (!stream_.Await(mark, give_up)) return false;
  proxy_.Check();
  transit_.Deliver();
  return true;
} catch (...) {
  transit_.Abandon();
  throw;
}

void CudaBackend::Synchronize() {
  if (forking() || observed()) second_stream_.Wait();
  if (!observed()) Join();
  Await(stream_.Mark(), [] { return false; });
  proxy_.Wait();
}

void CudaBackend::Settle() noexcept {
  transit_.Abandon();
  proxy_.Settle();
}

void CudaBackend::RunGraph(uint64_t key, FunctionRef<void()> enqueue) {
  if (observed()) return enqueue();
  // Only here, where no exchange on the second stream needs the room that waiting blocks take.
  const auto forbid = [](Stream* stream) { stream->AllowEarlyStarts(false); };
  const std::unique_ptr<Stream, decltype(forbid)> early(&stream_, forbid);
  stream_.AllowEarlyStarts(Tuned(KernelSlot::kLaunch));
  if (graphs_.size() == kMaxGraphs && !graphs_.contains(key)) {
    graphs_.erase(std::ranges::min_element(
        graphs_, {}, [](const auto& entry) { return entry.second.last_use; }));
  }
  const auto [entry, is_new] = graphs_.try_emplace(key);
  CapturedGraph& captured = entry->second;
  captured.last_use = ++graph_runs_;
  // Capturing a CUDA graph costs several steps' launches, and this shape may not come again.
  if (is_new) return enqueue();
  if (!captured.graph) {
    captured_errands_.clear();
    captured.graph = stream_.Capture(enqueue);
    captured.errands = captured_errands_;
  }
  for (const Proxy::Errand& errand : captured.errands) proxy_.Post(errand);
  stream_.Enqueued(cudaGraphLaunch(captured.graph.get(), stream_.get()), "launch a graph");
}

Readiness CudaBackend::ReadinessOf(KernelSlot slot, KernelCandidate candidate) {
  using enum Readiness::State;
  if (candidate == KernelCandidate::kGeneral) return {kReady};
  if (candidate == KernelCandidate::kCublas) {
    try {
      if (!cublas_) cublas_ = OpenCublas(cublas_file_);
      return {.state = kReady, .version = cublas_->version()};
    } catch (const Error& error) {
      return {kAbsent, error.what()};
    }
  }
  if (candidate == KernelCandidate::kTuned && slot != KernelSlot::kLaunch) return {kReady};
  if (!instructions_) instructions_ = ProbeInstructions();
  if (slot == KernelSlot::kLaunch) {
    if (instructions_->dependent_launch) return {kReady};
    return {kAbsent, "this build has no dependent launch for this GPU"};
  }
  if (!instructions_->scaled_mma) return {kInSoftware};
  if (instructions_->scaled_mma_agrees) return {kReady};
  return {kFaulty, "the block-scaled instruction disagrees with its software twin"};
}

void CudaBackend::Use(const KernelChoice& choice) {
  if (!may_round_ || batch_invariant()) return;
  for (const KernelSlot slot : kKernelSlots)
    RINGLET_CHECK(ReadinessOf(slot, choice.of[slot]).state != Readiness::State::kAbsent);
  Synchronize();
  graphs_.clear();
  choice_ = choice;
}

void CudaBackend::Post(const Proxy::Errand& errand) {
  stream_.capturing() ? captured_errands_.push_back(errand) : proxy_.Post(errand);
}

}  // namespace ringlet::kernels::cuda
