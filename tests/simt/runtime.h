#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

// The emulator defines the functions of the CUDA runtime that Ringlet calls, so the back end's host
// code runs as it is. A stream is a thread, and a graph is a list of what was enqueued. The
// environment variable RINGLET_EMULATED_GPUS says how many devices there are, by default one. With
// RINGLET_EMULATED_UNIFIED they have unified memory, and with RINGLET_EMULATED_DISPLAY a watchdog.
namespace ringlet::simt {

// It refuses the sizes that a GPU would.
cudaError_t EnqueueKernel(const void* identity, std::function<void()> kernel, dim3 blocks,
                          int threads, int shared_bytes, cudaStream_t stream, bool early);

// While RINGLET_EMULATED_BAD_MMA is set, the block-scaled instruction ignores its byte selector.
bool HasFaultyScaledMma();

// What the calling thread has asked of the runtime.
struct Calls {
  int64_t kernels = 0;   // Outside graphs.
  int64_t captured = 0;  // Kernels and copies, inside them.
  int64_t graphs = 0;
  int64_t allocations = 0;
};
Calls CallsOfThisThread();

// While it is set, the thread's launches and waits fail, as they do once a kernel has faulted.
void FaultThisThread(bool is_faulted);

// That have been prepared by this thread, and not destroyed.
int64_t LiveGraphs();

}  // namespace ringlet::simt
