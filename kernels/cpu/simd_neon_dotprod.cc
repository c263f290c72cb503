// Compiled with NEON's dot products, and reached only after SupportedSimd has found them.
#if defined(__aarch64__)

#include "kernels/cpu/neon_bytes.h"

namespace ringlet::kernels {
namespace {

using V = simd::NeonVector<struct Local>;

}  // namespace

constinit const RoundedGemm kDotProductMxfp4 = simd::MakeRoundedGemm<V, simd::DotProductTiles<V>>();

}  // namespace ringlet::kernels

#endif
