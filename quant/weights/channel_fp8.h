#pragma once

#include "quant/weights/format.h"

namespace ringlet::quant {

// E4M3 codes, times an F32 scale for each output. Its transpose has one for each input.
template <>
struct Format<Encoding::kChannelFp8> {
  static constexpr std::string_view kName = "per-channel FP8";
  static constexpr WeightFormat kExample = {.encoding = Encoding::kChannelFp8,
                                            .block_cols = kWholeAxis};

  static CutUnits Units(const WeightFormat&) { return {1, 1}; }

  static PlaneGrids Grids(const WeightFormat& format) {
    return {{{Element::kE4m3}, {Element::kF32, format.block_rows, format.block_cols}}};
  }

  static RINGLET_HOST_DEVICE float At(const PackedMatrix& matrix, int row, int col) {
    const bool by_output = matrix.format.block_rows == 1;
    return E4m3ToFloat(matrix.codes.At<uint8_t>(row, col)) *
           matrix.scales.At<float>(by_output ? row : 0, by_output ? 0 : col);
  }
};

}  // namespace ringlet::quant
