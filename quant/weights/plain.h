#pragma once

#include "quant/weights/format.h"

namespace ringlet::quant {

// BF16, F16 and F32.
template <>
struct Format<Encoding::kPlain> {
  static constexpr std::string_view kName = "BF16, F16, F32";
  static constexpr WeightFormat kExample = {DType::kBf16};

  static CutUnits Units(const WeightFormat&) { return {1, 1}; }

  static PlaneGrids Grids(const WeightFormat& format) {
    if (format.dtype == DType::kF32) return {{{Element::kF32}}};
    return {{{format.dtype == DType::kBf16 ? Element::kBf16 : Element::kF16}}};
  }

  static RINGLET_HOST_DEVICE float At(const PackedMatrix& matrix, int row, int col) {
    if (matrix.format.dtype == DType::kF32) return matrix.codes.At<float>(row, col);
    const auto bits = matrix.codes.At<uint16_t>(row, col);
    return matrix.format.dtype == DType::kBf16 ? Bf16ToFloat(bits) : F16ToFloat(bits);
  }

  static std::optional<RowFormat> AsRows(const WeightFormat& format, int64_t cols) {
    return RowFormat{cols, format.dtype};
  }
};

}  // namespace ringlet::quant
