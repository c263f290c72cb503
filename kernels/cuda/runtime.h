#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "core/check.h"
#include "core/release_with.h"

// Owners for the CUDA runtime's handles, and its errors as ours.
namespace ringlet::kernels::cuda {

// Throws Error. `action` completes "CUDA failed to".
void Check(cudaError_t status, std::string_view action);

using OwnedStream = Owned<CUstream_st, cudaStreamDestroy>;
using OwnedEvent = Owned<CUevent_st, cudaEventDestroy>;
using OwnedGraph = Owned<CUgraph_st, cudaGraphDestroy>;
using OwnedGraphExec = Owned<CUgraphExec_st, cudaGraphExecDestroy>;
using DeviceBytes = Owned<std::byte, cudaFree>;
using PinnedBytes = Owned<std::byte, cudaFreeHost>;
using Registration = Owned<std::byte, cudaHostUnregister>;

}  // namespace ringlet::kernels::cuda
