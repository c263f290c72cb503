#pragma once

#include "quant/weights/format.h"

namespace ringlet::quant {

constexpr Element ElementOf(DType dtype) {
  return dtype == DType::kF32    ? Element::kF32
         : dtype == DType::kBf16 ? Element::kBf16
                                 : Element::kF16;
}

RINGLET_HOST_DEVICE float FloatAt(const Plane& plane, DType dtype, int row, int col) {
  if (dtype == DType::kF32) return plane.At<float>(row, col);
  const auto bits = plane.At<uint16_t>(row, col);
  return dtype == DType::kBf16 ? Bf16ToFloat(bits) : F16ToFloat(bits);
}

// BF16, F16 and F32.
template <>
struct Format<Encoding::kPlain> {
  static constexpr std::string_view kName = "BF16, F16, F32";
  static constexpr WeightFormat kExample = {DType::kBf16};

  static CutUnits Units(const WeightFormat&) { return {1, 1}; }

  static PlaneGrids Grids(const WeightFormat& format) { return {{{ElementOf(format.dtype)}}}; }

  static RINGLET_HOST_DEVICE float At(const PackedMatrix& matrix, int row, int col) {
    return FloatAt(matrix.codes, matrix.format.dtype, row, col);
  }

  static std::optional<RowFormat> AsRows(const WeightFormat& format, int64_t cols) {
    return RowFormat{cols, format.dtype};
  }
};

}  // namespace ringlet::quant
