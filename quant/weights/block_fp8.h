#pragma once

#include "quant/weights/format.h"

namespace ringlet::quant {

// E4M3 codes, times an F32 scale for each block of a grid that starts at (0, 0).
template <>
struct Format<Encoding::kFp8> {
  static constexpr std::string_view kName = "block FP8";
  static constexpr WeightFormat kExample = {
      .encoding = Encoding::kFp8, .block_rows = 32, .block_cols = 32};

  static CutUnits Units(const WeightFormat& format) {
    return {format.block_rows, format.block_cols};
  }

  static PlaneGrids Grids(const WeightFormat& format) {
    return {{{Element::kE4m3}, {Element::kF32, format.block_rows, format.block_cols}}};
  }

  static RINGLET_HOST_DEVICE float At(const PackedMatrix& matrix, int row, int col) {
    const WeightFormat& format = matrix.format;
    return E4m3ToFloat(matrix.codes.At<uint8_t>(row, col)) *
           matrix.scales.At<float>(row / format.block_rows, col / format.block_cols);
  }

  static int64_t StoredBytes(const WeightFormat& format, int64_t rows, int64_t cols) {
    PlaneGrids grids = Grids(format);
    if (format.e8m0_scales) grids[1].element = Element::kE8m0;
    return BytesIn(grids, rows, cols);
  }

  static std::optional<RowFormat> AsRows(const WeightFormat& format, int64_t cols) {
    if (format.block_rows != 1 || !format.e8m0_scales) return std::nullopt;
    return RowFormat{.width = cols, .coded = cols, .block = format.block_cols};
  }
};

}  // namespace ringlet::quant
