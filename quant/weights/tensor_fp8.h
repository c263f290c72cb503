#pragma once

#include "quant/weights/format.h"

namespace ringlet::quant {

// E4M3 codes, times one F32 scale. Every piece of the matrix carries it.
template <>
struct Format<Encoding::kTensorFp8> {
  static constexpr std::string_view kName = "per-tensor FP8";
  static constexpr WeightFormat kExample = {
      .encoding = Encoding::kTensorFp8, .block_rows = kWholeAxis, .block_cols = kWholeAxis};

  static CutUnits Units(const WeightFormat&) { return {1, 1}; }

  static PlaneGrids Grids(const WeightFormat&) {
    return {{{Element::kE4m3}, {Element::kF32, kWholeAxis, kWholeAxis}}};
  }

  static RINGLET_HOST_DEVICE float At(const PackedMatrix& matrix, int row, int col) {
    return E4m3ToFloat(matrix.codes.At<uint8_t>(row, col)) * matrix.scales.At<float>(0, 0);
  }
};

}  // namespace ringlet::quant
