#include "kernels/cuda/runtime.h"

#include "core/error.h"

namespace ringlet::kernels::cuda {

void Check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  throw Error("CUDA failed to {}: {}. {}", action, cudaGetErrorString(status),
              status == cudaErrorMemoryAllocation
                  ? "Lower --max-model-len, or stop other users of the GPU."
                  : "Run `ringlet qualify` on this node.");
}

}  // namespace ringlet::kernels::cuda
