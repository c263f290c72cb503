#pragma once

#include "quant/weights/format.h"

namespace ringlet::quant {

// E2M1 codes, times an E8M0 scale for each kMxGroup inputs of each output.
template <>
struct Format<Encoding::kMxfp4> {
  static constexpr std::string_view kName = "MXFP4";
  static constexpr WeightFormat kExample = {.encoding = Encoding::kMxfp4};

  static CutUnits Units(const WeightFormat&) { return {1, kMxGroup}; }

  static PlaneGrids Grids(const WeightFormat&) {
    return {{{Element::kNibbles, 1, 2}, {Element::kE8m0, 1, kMxGroup}}};
  }

  static RINGLET_HOST_DEVICE float At(const PackedMatrix& matrix, int row, int col) {
    return E2m1ToFloat(matrix.codes.At<uint8_t>(row, col / 2) >> (col % 2 * 4) & 15) *
           E8m0ToFloat(matrix.scales.At<uint8_t>(row, col / kMxGroup));
  }
};

}  // namespace ringlet::quant
