#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/units.h"
#include "kernels/ops/backend.h"

// The CUDA back end, as code that knows nothing of CUDA sees it.
namespace ringlet::kernels {

struct Gpu {
  int index = 0;
  std::string name;
  std::string id;  // Its UUID.
  std::string arithmetic;
  bool unified = false;  // Unified memory: it shares the host's.
  int64_t free_bytes = 0;
  bool has_watchdog = false;  // It drives a display, so long kernels are ended.
  int multiprocessors = 1;
  int driver_version = 0;
};

// Takes no memory on any. Throws Error, worded to follow a colon, unless there are some and all can
// be used.
int CountGpus();

// Visible GPU number `index`, modulo their count. Throws Error.
Gpu FindGpu(int index);

// Bytes read and written in a second, by a long copy within the GPU's memory.
double MeasureCopyBandwidth(const Gpu& gpu);

// Floating-point operations in a second, of tensor-core instructions on operands in registers.
// `kBlockScaled` measures the FP8 one, and any other candidate the BF16 one.
double MeasurePeakFlops(const Gpu& gpu, KernelCandidate candidate);

// With fewer, unpacking the weights for cuBLASLt does not pay.
inline constexpr int64_t kLeastCublasRows = 256;

// Tests lower these, to reach with small operands the paths that large ones take.
struct CudaSizes {
  int64_t scratch_bytes = 256 * kMiB;  // Operations that need more work in several passes.
  int64_t slab_bytes = 128 * kMiB;     // Small allocations are cut from slabs of about this size.
  const char* cublas_file = nullptr;   // In place of the toolkit's cuBLASLt.
};

// Throws Error.
std::unique_ptr<Backend> MakeCudaBackend(const Gpu& gpu, Activations activations,
                                         const CudaSizes& sizes = {});

}  // namespace ringlet::kernels
