#pragma once

#include "quant/weights/format.h"

namespace ringlet::quant {

// E2M1 codes, times an E4M3 scale for each kNvGroup inputs of each output, times one F32 global
// scale. That is in `extras`, and every piece of the matrix carries it.
template <>
struct Format<Encoding::kNvfp4> {
  static constexpr std::string_view kName = "NVFP4";
  static constexpr WeightFormat kExample = {.encoding = Encoding::kNvfp4};

  // The tensor cores take two groups at a time.
  static CutUnits Units(const WeightFormat&) { return {1, 2 * kNvGroup}; }

  static PlaneGrids Grids(const WeightFormat&) {
    return {{{Element::kNibbles, 1, 2},
             {Element::kE4m3, 1, kNvGroup},
             {Element::kF32, kWholeAxis, kWholeAxis}}};
  }

  static RINGLET_HOST_DEVICE float At(const PackedMatrix& matrix, int row, int col) {
    return E2m1ToFloat(matrix.codes.At<uint8_t>(row, col / 2) >> (col % 2 * 4) & 15) *
           (E4m3ToFloat(matrix.scales.At<uint8_t>(row, col / kNvGroup)) *
            matrix.extras.At<float>(0, 0));
  }
};

}  // namespace ringlet::quant
