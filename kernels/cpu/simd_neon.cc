// For every aarch64 CPU.
#if defined(__aarch64__)

#include "kernels/cpu/neon_vector.h"
#include "kernels/cpu/simd_loops.h"

namespace ringlet::kernels {
namespace {

using V = simd::NeonVector<struct Local>;

}  // namespace

constinit const Simd kNeonSimd = simd::MakeSimd<V>("neon");

}  // namespace ringlet::kernels

#endif
