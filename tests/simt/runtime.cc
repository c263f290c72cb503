#include "tests/simt/runtime.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/simt/fibers.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name):
// the names are CUDA's.

using Work = std::function<void()>;

struct CUgraph_st {
  std::vector<Work> work;
};

struct CUgraphExec_st {
  std::shared_ptr<const std::vector<Work>> work;  // A launch may outlive the handle.
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  uint64_t after = 0;  // This much of the stream's work.
};

struct CUstream_st {
  CUstream_st() : thread([this](const std::stop_token& stop) { Run(stop); }) {}

  cudaError_t Enqueue(Work work) {
    if (capture) {
      capture->work.push_back(std::move(work));
      return cudaSuccess;
    }
    const std::lock_guard lock(mutex);
    queue.push_back(std::move(work));
    ++enqueued;
    changed.notify_all();
    return status;
  }

  void Run(const std::stop_token& stop) {
    for (std::unique_lock lock(mutex); changed.wait(lock, stop, [&] { return !queue.empty(); });) {
      const Work work = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      try {
        if (status == cudaSuccess) work();
      } catch (const std::exception& error) {
        std::fprintf(stderr, "An emulated kernel failed: %s.\n", error.what());
        status = cudaErrorLaunchFailure;
      }
      lock.lock();
      ++finished;
      changed.notify_all();
    }
  }

  std::unique_ptr<CUgraph_st> capture;
  std::mutex mutex;
  std::condition_variable_any changed;
  std::deque<Work> queue;
  uint64_t enqueued = 0;
  std::atomic<uint64_t> finished = 0;
  std::atomic<cudaError_t> status = cudaSuccess;
  std::jthread thread;
};

namespace {

constexpr size_t kMemoryBytes = size_t{16} << 30;
// A KV cache takes nearly all of that. So large blocks get the host's memory only as they are used.
constexpr size_t kLazyBytes = size_t{32} << 20;
constexpr int kDefaultSharedBytes = 48 << 10;
constexpr int kMostSharedBytes = 99 << 10;

thread_local ringlet::simt::Calls calls;
thread_local int64_t live_graphs = 0;
thread_local bool capturing = false;
thread_local bool faulted = false;
thread_local std::set<const void*> kernels_with_more_shared_memory;

// The per-thread stream does its work at once.
cudaError_t Enqueue(cudaStream_t stream, Work work) {
  calls.captured += capturing ? 1 : 0;
  if (stream != cudaStreamPerThread) return stream->Enqueue(std::move(work));
  work();
  return cudaSuccess;
}

cudaError_t Allocate(void** pointer, size_t bytes) {
  if (capturing) return cudaErrorStreamCaptureUnsupported;
  ++calls.allocations;
  if (bytes > kMemoryBytes || posix_memalign(pointer, 256, bytes) != 0)
    return cudaErrorMemoryAllocation;
  if (bytes < kLazyBytes) std::memset(*pointer, 0xFF, bytes);
  return cudaSuccess;
}

void Fill(void* start, int value, size_t bytes) {
  const size_t page = getpagesize();
  void* whole = start;
  size_t rest = bytes;
  if (value != 0 || bytes < kLazyBytes || std::align(page, page, whole, rest) == nullptr) {
    std::memset(start, value, bytes);
    return;
  }
  std::memset(start, 0, bytes - rest);
  madvise(whole, rest / page * page, MADV_DONTNEED);
  std::memset(static_cast<char*>(start) + bytes - rest % page, 0, rest % page);
}

template <class T>
cudaError_t Create(T** handle) {
  *handle = new T;
  return cudaSuccess;
}

template <class T>
cudaError_t Destroy(T* handle) {
  delete handle;
  return cudaSuccess;
}

}  // namespace

namespace ringlet::simt {

cudaError_t EnqueueKernel(const void* identity, std::function<void()> kernel, dim3 blocks,
                          int threads, int shared_bytes, cudaStream_t stream, bool early) {
  if (threads < kLanes || threads > 1024 || threads % kLanes != 0 || blocks.x == 0 ||
      blocks.y - 1 >= 65535 || blocks.z - 1 >= 65535)
    return cudaErrorInvalidConfiguration;
  if (shared_bytes >
      (kernels_with_more_shared_memory.contains(identity) ? kMostSharedBytes : kDefaultSharedBytes))
    return cudaErrorInvalidValue;
  calls.kernels += capturing ? 0 : 1;
  if (faulted) return cudaErrorIllegalAddress;
  return Enqueue(stream, [=, kernel = std::move(kernel)] {
    RunGrid(kernel, blocks, threads, shared_bytes, early);
  });
}

bool HasFaultyScaledMma() {
  static const bool kFaulty = std::getenv("RINGLET_EMULATED_BAD_MMA") != nullptr;
  return kFaulty;
}

void FaultThisThread(bool is_faulted) { faulted = is_faulted; }
Calls CallsOfThisThread() { return calls; }
int64_t LiveGraphs() { return live_graphs; }

}  // namespace ringlet::simt

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  return error == cudaErrorNoDevice ? "no device" : "an error in the emulator";
}

cudaError_t cudaGetDeviceCount(int* count) {
  const char* given = std::getenv("RINGLET_EMULATED_GPUS");
  *count = given == nullptr ? 1 : std::stoi(given);
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {.name = "Emulator"};
  properties->major = 9;
  properties->multiProcessorCount = 1;
  properties->integrated = std::getenv("RINGLET_EMULATED_UNIFIED") != nullptr ? 1 : 0;
  properties->uuid.bytes[0] = static_cast<char>(device);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  if (attribute != cudaDevAttrKernelExecTimeout) return cudaErrorInvalidValue;
  *value = std::getenv("RINGLET_EMULATED_DISPLAY") != nullptr ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int) { return cudaSuccess; }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  // A test faults a process's device by making a file here, named by the process id.
  if (const char* folder = std::getenv("RINGLET_EMULATED_FAULTS")) {
    if (access((std::string(folder) + "/" + std::to_string(getpid())).c_str(), F_OK) == 0)
      return cudaErrorIllegalAddress;
  }
  *free = *total = kMemoryBytes;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value > kMostSharedBytes)
    return cudaErrorInvalidValue;
  kernels_with_more_shared_memory.insert(kernel);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) { return Allocate(pointer, bytes); }
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  return Allocate(pointer, bytes);
}
cudaError_t cudaFree(void* pointer) {
  std::free(pointer);
  return cudaSuccess;
}
cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }
cudaError_t cudaHostRegister(void*, size_t, unsigned) { return cudaSuccess; }
cudaError_t cudaHostUnregister(void*) { return cudaSuccess; }
cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned) {
  *device = host;
  return cudaSuccess;
}

// Even ordinary memory is read only when the copy runs, which is the least that CUDA promises.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  return Enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind, cudaStream_t stream) {
  if (width > to_pitch || width > from_pitch) return cudaErrorInvalidPitchValue;
  return Enqueue(stream, [=] {
    for (size_t row = 0; row < height; ++row)
      std::memcpy(static_cast<char*>(to) + row * to_pitch,
                  static_cast<const char*>(from) + row * from_pitch, width);
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return Enqueue(stream, [=] { Fill(to, value, bytes); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return Enqueue(stream, [=] { function(data); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  return Create(stream);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return Destroy(stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (capturing) return cudaErrorStreamCaptureUnsupported;
  if (stream == cudaStreamPerThread) return cudaSuccess;
  std::unique_lock lock(stream->mutex);
  stream->changed.wait(lock, [&] { return stream->finished == stream->enqueued; });
  return stream->status;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return Create(event); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return Destroy(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  *event = {stream, stream->enqueued};
  return capturing ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return Enqueue(stream, [other = event->stream, after = event->after] {
    std::unique_lock lock(other->mutex);
    other->changed.wait(lock, [&] { return other->finished >= after; });
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (capturing) return cudaErrorStreamCaptureUnsupported;
  if (faulted) return cudaErrorIllegalAddress;
  if (event->stream == nullptr) return cudaSuccess;
  return event->stream->finished < event->after ? cudaErrorNotReady : event->stream->status.load();
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  if (std::exchange(capturing, true)) return cudaErrorIllegalState;
  stream->capture = std::make_unique<CUgraph_st>();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = stream->capture.release();
  return std::exchange(capturing, false) ? cudaSuccess : cudaErrorIllegalState;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  ++live_graphs;
  *executable = new CUgraphExec_st{std::make_shared<const std::vector<Work>>(graph->work)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++calls.graphs;
  return Enqueue(stream, [all = executable->work] {
    for (const Work& work : *all) work();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return Destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  --live_graphs;
  return Destroy(executable);
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
