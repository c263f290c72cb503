#pragma once

#include "kernels/cuda/eights.cuh"
#include "kernels/cuda/weight_layout.h"

// NVFP4 for the general and the tuned GEMMs. BF16 holds a code times its group's scale exactly, and
// the global scale is applied to the sums. The tensor cores' own NVFP4 needs inputs in 4 bits too.
namespace ringlet::kernels::cuda {

// Which word of a group holds the lane's scales.
__device__ inline int Nvfp4ScaleWord() { return 2 * kLanes + Lane() / 4; }

// The lane's eight weights of its first or second row.
__device__ inline uint4 WidenNvfp4(uint32_t codes, uint32_t scales, int row) {
  const int byte = WeightLayout::Nvfp4ScaleAt(8 * row, Lane() / 2 % 2);
  return Scaled(WidenE2m1(codes), E4m3Pair({scales, 0}, 0x8080 + 0x1111 * byte));
}

// Of a matrix that has inputs.
__device__ inline float GlobalScaleOf(const Weight& weight) {
  const WeightLayout layout(
      {.rows = weight.rows, .cols = weight.cols, .kernel = WeightKernel::kNvfp4});
  return __ldg(reinterpret_cast<const float*>(weight.data + layout.extras));
}

}  // namespace ringlet::kernels::cuda
