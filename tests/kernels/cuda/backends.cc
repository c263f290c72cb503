#include "tests/kernels/cuda/backends.h"

#include "tests/kernels/agreement.h"

namespace ringlet::kernels {

Backends BackendsUnderTest() {
  Backends backends{.why_none = WhyNoGpu()};
  if (!backends.why_none.empty()) return backends;
  backends.tuned.push_back(MakeGpuBackend(Activations::kF32));
  backends.rounding.push_back(MakeGpuBackend(Activations::kMayRound));
  backends.rounding.push_back(MakeGpuBackend("tuned", 1));
  backends.rounding.push_back(MakeGpuBackend(kScaledDecode, 4));
  return backends;
}

}  // namespace ringlet::kernels
