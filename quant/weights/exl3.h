#pragma once

#include "quant/hadamard.h"
#include "quant/trellis.h"
#include "quant/weights/format.h"

namespace ringlet::quant {

// A trellis between two Hadamard transforms. `codes` is [cols / 16, rows / 16] of the tiles of
// trellis.h. `scales` and `extras` are one row of F16 each, by output and by input. In all three,
// both sizes are rounded up to kHadamardBlock.
template <>
struct Format<Encoding::kExl3> {
  static constexpr std::string_view kName = "EXL3";
  static constexpr WeightFormat kExample = {
      .encoding = Encoding::kExl3, .half_bits = 6, .codebook = Codebook::kMul1};

  static CutUnits Units(const WeightFormat&) { return {kHadamardBlock, kHadamardBlock}; }

  static int64_t StoredBytes(const WeightFormat& format, int64_t rows, int64_t cols) {
    if (rows == 0 || cols == 0) return 0;
    rows = RoundUp(rows, kHadamardBlock);
    cols = RoundUp(cols, kHadamardBlock);
    return rows * cols / 16 * format.half_bits + 2 * (rows + cols);
  }

  static std::vector<float> Unpack(const PackedMatrix& matrix) {
    const WeightFormat& format = matrix.format;
    const int64_t rows = RoundUp(matrix.rows, kHadamardBlock);
    const int64_t cols = RoundUp(matrix.cols, kHadamardBlock);
    std::vector<double> inner(rows * cols);
    for (int64_t k = 0; k < cols; k += kTileSide) {
      for (int64_t n = 0; n < rows; n += kTileSide) {
        const std::byte* tile =
            matrix.codes.Row(k / kTileSide) + n / kTileSide * TileBytes(format.half_bits);
        for (int p = 0; p < kTileSide * kTileSide; ++p) {
          inner[(n + PlaceInTile(p).output) * cols + k + PlaceInTile(p).input] =
              F16ToFloat(TrellisValue(format.codebook, TrellisState(tile, format.half_bits, p)));
        }
      }
    }
    for (int64_t i = 0; i < rows * cols; i += kHadamardBlock) Hadamard(&inner[i], kHadamardBlock);
    for (int64_t n = 0; n < rows; n += kHadamardBlock) {
      for (int64_t k = 0; k < cols; ++k) Hadamard(&inner[n * cols + k], kHadamardBlock, cols);
    }
    std::vector<float> values(matrix.rows * matrix.cols);
    for (int64_t n = 0; n < matrix.rows; ++n) {
      for (int64_t k = 0; k < matrix.cols; ++k) {
        values[n * matrix.cols + k] =
            static_cast<float>(inner[n * cols + k] * F16ToFloat(matrix.scales.At<uint16_t>(0, n)) *
                               F16ToFloat(matrix.extras.At<uint16_t>(0, k)));
      }
    }
    return values;
  }
};

}  // namespace ringlet::quant
