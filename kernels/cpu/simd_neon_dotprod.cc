// Compiled with NEON's dot products, and reached only after SupportedSimd has found them.
#if defined(__aarch64__)

#include "kernels/cpu/neon_bytes.h"

namespace ringlet::kernels {
namespace {

using V = simd::NeonVector<struct Local>;
template <int64_t kGroup>
using Fp4Tiles = simd::DotProductTiles<V, kGroup>;

}  // namespace

constinit const Fp4Gemms kDotProductFp4 = simd::MakeFp4Gemms<V, Fp4Tiles>();

}  // namespace ringlet::kernels

#endif
