#include "quant/packed_matrix.h"

#include <algorithm>

#include "quant/weights/all.h"

namespace ringlet::quant {

CsfPlane CsfPlaneOf(const PackedMatrix& matrix) {
  const uint8_t* slabs = matrix.scales.Bytes(0);
  CsfPlane plane{matrix.rows, matrix.cols / kMxGroup, {slabs, slabs + matrix.scales.row_bytes}};
  plane.exceptions.resize(matrix.extras.row_bytes / 4);
  std::copy_n(matrix.extras.data, matrix.extras.row_bytes,
              reinterpret_cast<std::byte*>(plane.exceptions.data()));
  return plane;
}

std::vector<float> Unpack(const PackedMatrix& matrix) {
  return WithFormat(matrix.format.encoding, [&]<class F>(F) {
    if constexpr (Elementwise<F>) {
      std::vector<float> values(matrix.rows * matrix.cols);
      for (int n = 0; n < matrix.rows; ++n) {
        for (int k = 0; k < matrix.cols; ++k) values[n * matrix.cols + k] = F::At(matrix, n, k);
      }
      return values;
    } else {
      return F::Unpack(matrix);
    }
  });
}

}  // namespace ringlet::quant
