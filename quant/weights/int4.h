#pragma once

#include "quant/weights/plain.h"

namespace ringlet::quant {

// Unsigned 4-bit codes less a zero point, times a scale. Each block_cols inputs of each output have
// their own of both. The zero points are in `extras`; without them they are 8.
template <>
struct Format<Encoding::kInt4> {
  static constexpr std::string_view kName = "int4";
  static constexpr WeightFormat kExample = {
      .encoding = Encoding::kInt4, .block_cols = 32, .zero_points = true};

  // Checkpoints pack eight codes into a word.
  static CutUnits Units(const WeightFormat& format) {
    return {1, format.block_cols == kWholeAxis ? 8 : format.block_cols};
  }

  static PlaneGrids Grids(const WeightFormat& format) {
    return {{{Element::kNibbles, 1, 2},
             {ElementOf(format.dtype), 1, format.block_cols},
             {format.zero_points ? Element::kZeroPoint : Element::kNone, 1, format.block_cols}}};
  }

  static RINGLET_HOST_DEVICE float At(const PackedMatrix& matrix, int row, int col) {
    const int group = col / matrix.format.block_cols;
    const int code = matrix.codes.At<uint8_t>(row, col / 2) >> (col % 2 * 4) & 15;
    const int zero = matrix.format.zero_points ? matrix.extras.At<uint8_t>(row, group) : 8;
    return static_cast<float>(code - zero) *
           FloatAt(matrix.scales, matrix.format.dtype, row, group);
  }

  static int64_t StoredBytes(const WeightFormat& format, int64_t rows, int64_t cols) {
    PlaneGrids grids = Grids(format);
    if (format.zero_points) grids[2] = {Element::kNibbles, 2, format.block_cols};
    return BytesIn(grids, rows, cols);
  }
};

}  // namespace ringlet::quant
