#include "quant/packed_matrix.h"

#include <algorithm>

#include "core/units.h"
#include "quant/hadamard.h"
#include "quant/small_floats.h"
#include "quant/trellis.h"

namespace ringlet::quant {
namespace {

template <class Value>
std::vector<float> Tabulate(const PackedMatrix& matrix, const Value& value) {
  std::vector<float> values(matrix.rows * matrix.cols);
  for (int64_t n = 0; n < matrix.rows; ++n) {
    for (int64_t k = 0; k < matrix.cols; ++k) values[n * matrix.cols + k] = value(n, k);
  }
  return values;
}

std::vector<float> UnpackMxfp4(const PackedMatrix& matrix, const Plane& scales) {
  return Tabulate(matrix, [&](int64_t n, int64_t k) {
    return E2m1At(matrix.codes.Bytes(n), k) * kE8m0.of[scales.Bytes(n)[k / kMxGroup]];
  });
}

std::vector<float> UnpackExl3(const PackedMatrix& matrix) {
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
  return Tabulate(matrix, [&](int64_t n, int64_t k) {
    return static_cast<float>(inner[n * cols + k] *
                              LoadElement(DType::kF16, matrix.scales.data, n) *
                              LoadElement(DType::kF16, matrix.extras.data, k));
  });
}

}  // namespace

CsfPlane CsfPlaneOf(const PackedMatrix& matrix) {
  const uint8_t* slabs = matrix.scales.Bytes(0);
  CsfPlane plane{matrix.rows, matrix.cols / kMxGroup, {slabs, slabs + matrix.scales.row_bytes}};
  plane.exceptions.resize(matrix.extras.row_bytes / 4);
  std::copy_n(matrix.extras.data, matrix.extras.row_bytes,
              reinterpret_cast<std::byte*>(plane.exceptions.data()));
  return plane;
}

std::vector<float> Unpack(const PackedMatrix& matrix) {
  const WeightFormat& format = matrix.format;
  switch (format.encoding) {
    case Encoding::kFp8:
      return Tabulate(matrix, [&](int64_t n, int64_t k) {
        return kE4m3.of[matrix.codes.Bytes(n)[k]] *
               LoadElement(DType::kF32, matrix.scales.Row(n / format.block_rows),
                           k / format.block_cols);
      });
    case Encoding::kMxfp4:
      return UnpackMxfp4(matrix, matrix.scales);
    case Encoding::kMxfp4Csf:
      return UnpackMxfp4(matrix, Plane::Of<uint8_t>(CsfPlaneOf(matrix).Expand(), matrix.rows));
    case Encoding::kExl3:
      return UnpackExl3(matrix);
    case Encoding::kPlain:
      break;
  }
  return Tabulate(matrix, [&](int64_t n, int64_t k) {
    return LoadElement(format.dtype, matrix.codes.Row(n), k);
  });
}

}  // namespace ringlet::quant
