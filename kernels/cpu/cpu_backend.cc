#include "kernels/cpu/cpu_backend.h"

namespace ringlet::kernels {

CpuBackend::CpuBackend(int threads, Activations activations, const Simd& simd)
    : simd_(simd), pool_(threads) {
  if (activations == Activations::kF32)
    simd_.mxfp4 = simd_.nvfp4 = simd_.fp8 = simd_.exact_fp8 = nullptr;
  BindAttention(*this);
  BindDeltaRule(*this);
  BindGemm(*this);
  BindMla(*this);
  BindRowOperations(*this);
  BindWeights(*this);
}

}  // namespace ringlet::kernels
