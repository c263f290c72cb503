#pragma once

#include "core/region.h"
#include "kernels/cpu/simd.h"

namespace ringlet::kernels {

// The general kernel: Simd::multiply for a region of a WeightKernel::kGeneral matrix. x[r] starts
// at the region's first column. The bits depend on neither the batch nor where the region lies.
void MultiplyGeneral(const Simd& simd, const float* const* x, int64_t rows, const Weight& weight,
                     const Region& region, float* block);

// The values of a region of such a matrix. That of row n and column k goes to
// values[k * pitch + n], counted from the region's corner.
void DecodeGeneral(const Weight& weight, const Region& region, float* values, int64_t pitch);

}  // namespace ringlet::kernels
