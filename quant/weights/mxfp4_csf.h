#pragma once

#include "quant/csf_plane.h"
#include "quant/weights/format.h"

namespace ringlet::quant {

// MXFP4 whose scales are compressed, as csf_plane.h describes. `scales` is one row, the slabs, and
// `extras` is one row, the exceptions.
template <>
struct Format<Encoding::kMxfp4Csf> {
  static constexpr std::string_view kName = "MXFP4-CSF";
  static constexpr WeightFormat kExample = {.encoding = Encoding::kMxfp4Csf};

  static CutUnits Units(const WeightFormat&) { return {kCsfSlabRows, kMxGroup}; }

  static int64_t StoredBytes(const WeightFormat& format, int64_t rows, int64_t cols) {
    return rows * cols / 2 + rows / kCsfSlabRows * CsfSlabBytes(cols / kMxGroup) +
           4 * int64_t{format.exceptions};
  }

  static std::vector<float> Unpack(const PackedMatrix& matrix) {
    const std::vector<uint8_t> scales = CsfPlaneOf(matrix).Expand();
    return quant::Unpack({{.encoding = Encoding::kMxfp4},
                          matrix.rows,
                          matrix.cols,
                          matrix.codes,
                          Plane::Of<uint8_t>(scales, matrix.rows)});
  }
};

}  // namespace ringlet::quant
