#pragma once

#include "core/function_ref.h"
#include "kernels/ops/views.h"
#include "quant/packed_matrix.h"

// How a matrix lies on any device for the general kernel, which decodes a tile with the format's
// reference decoder and multiplies. It is a PackedMatrix, and then the planes that this points to,
// as readers give them. So the kernel knows nothing of any format.
namespace ringlet::kernels {

int64_t GeneralWeightBytes(const quant::WeightFormat& format, int64_t rows, int64_t cols);

// Only the device that holds `weight` may read it.
RINGLET_HOST_DEVICE const quant::PackedMatrix& GeneralMatrixOf(const Weight& weight) {
  return *reinterpret_cast<const quant::PackedMatrix*>(weight.data);
}

// Device::WritePiece, for a piece of whole rows. `copy` returns when its source may be reused.
void WriteGeneralPiece(const Weight& weight, int64_t first_row, const quant::PackedMatrix& piece,
                       FunctionRef<void(std::byte* device, const void* host, int64_t bytes)> copy);

}  // namespace ringlet::kernels
