#include "quant/weight_format.h"

#include <numeric>

#include "core/tiles.h"
#include "core/units.h"
#include "quant/csf_plane.h"
#include "quant/trellis.h"

namespace ringlet::quant {

CutUnits UnitsOf(const WeightFormat& format) {
  switch (format.encoding) {
    case Encoding::kFp8:
      return {format.block_rows, format.block_cols};
    case Encoding::kMxfp4:
      return {1, kMxGroup};
    case Encoding::kMxfp4Csf:
      return {kCsfSlabRows, kMxGroup};
    case Encoding::kExl3:
      return {kHadamardBlock, kHadamardBlock};
    case Encoding::kPlain:
      break;
  }
  return {1, 1};
}

int64_t CellOf(const WeightFormat& format, int64_t stride) {
  return std::lcm(std::lcm(stride, kMxGroup), UnitsOf(format).cols);
}

int64_t StoredBytes(const WeightFormat& format, int64_t rows, int64_t cols) {
  switch (format.encoding) {
    case Encoding::kFp8:
      return rows * cols + DivideUp(rows, format.block_rows) * DivideUp(cols, format.block_cols) *
                               (format.e8m0_scales ? 1 : 4);
    case Encoding::kMxfp4:
      return rows * (cols / 2 + cols / kMxGroup);
    case Encoding::kMxfp4Csf:
      return rows * cols / 2 + rows / kCsfSlabRows * CsfSlabBytes(cols / kMxGroup) +
             4 * format.exceptions;
    case Encoding::kExl3:
      return ResidentSizeOf(format, rows, cols).bytes();
    case Encoding::kPlain:
      break;
  }
  return rows * cols * BytesOf(format.dtype);
}

ResidentSize ResidentSizeOf(const WeightFormat& format, int64_t rows, int64_t cols) {
  if (rows == 0 || cols == 0) return {};
  const int64_t panels = DivideUp(rows, kPanelRows);
  switch (format.encoding) {
    case Encoding::kFp8:
      return {panels, kPanelRows * RoundUp(cols, 2),
              (format.block_rows < kPanelRows ? kPanelRows : 1) * 4 *
                  DivideUp(cols, format.block_cols)};
    case Encoding::kMxfp4:
      return {panels, kPanelRows * cols / 2, kPanelRows * cols / kMxGroup};
    case Encoding::kMxfp4Csf:
      // A base for each row, the bounds of the panel's exceptions, and a bit for each scale.
      return {panels, kPanelRows * cols / 2, kPanelRows + 8 + RoundUp(2 * cols / kMxGroup, 4),
              4 * int64_t{format.exceptions}};
    case Encoding::kExl3:
      rows = RoundUp(rows, kHadamardBlock);
      cols = RoundUp(cols, kHadamardBlock);
      return {rows / kPanelRows, cols * format.half_bits, 2 * kPanelRows, 2 * cols};
    case Encoding::kPlain:
      break;
  }
  return {panels, kPanelRows * cols * BytesOf(format.dtype)};
}

}  // namespace ringlet::quant
