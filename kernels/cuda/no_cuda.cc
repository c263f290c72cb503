// Stands in for the CUDA back end in a build without the toolkit.
#include "kernels/cuda/gpu.h"

namespace ringlet::kernels {
namespace {

[[noreturn]] void Refuse() {
  throw Error(
      "this build has no CUDA back end. Install the CUDA toolkit, 12.9 or later, and build again");
}

}  // namespace

int CountGpus() { Refuse(); }
Gpu FindGpu(int) { Refuse(); }
double MeasureCopyBandwidth(const Gpu&) { Refuse(); }
double MeasurePeakFlops(const Gpu&, KernelCandidate) { Refuse(); }
std::unique_ptr<Backend> MakeCudaBackend(const Gpu&, Activations, const CudaSizes&) { Refuse(); }

}  // namespace ringlet::kernels
