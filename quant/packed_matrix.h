#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "core/host_device.h"
#include "quant/csf_plane.h"
#include "quant/weight_format.h"

namespace ringlet::quant {

// Rows of bytes. In host memory they have no alignment.
struct Plane {
  const std::byte* data = nullptr;
  int64_t rows = 0;
  int64_t row_bytes = 0;
  int64_t pitch = 0;

  template <class T>
  static Plane Of(std::span<const T> values, int64_t rows = 1) {
    const int64_t row_bytes = rows == 0 ? 0 : static_cast<int64_t>(values.size_bytes()) / rows;
    return {std::as_bytes(values).data(), rows, row_bytes, row_bytes};
  }

  constexpr const std::byte* Row(int64_t row) const { return data + row * pitch; }
  const uint8_t* Bytes(int64_t row) const { return reinterpret_cast<const uint8_t*>(Row(row)); }

  // A GPU's planes are aligned to their elements.
  template <class T>
  RINGLET_HOST_DEVICE T At(int64_t row, int64_t index) const {
#ifdef __CUDA_ARCH__
    return reinterpret_cast<const T*>(Row(row))[index];
#else
    T value;
    std::memcpy(&value, Row(row) + index * sizeof(T), sizeof(T));
    return value;
#endif
  }
};

// A matrix, or a piece of one that is cut at its format's units, as readers hand it to back ends.
// Its format's file in quant/weights/ says what the planes hold.
struct PackedMatrix {
  WeightFormat format;
  int64_t rows = 0;
  int64_t cols = 0;
  Plane codes;
  Plane scales;
  Plane extras;
};

// In the order of PlaneGrids.
inline constexpr std::array kPlanes = {&PackedMatrix::codes, &PackedMatrix::scales,
                                       &PackedMatrix::extras};

// Of an MXFP4-CSF matrix.
CsfPlane CsfPlaneOf(const PackedMatrix& matrix);

// [rows, cols] values, by the reference decoder that defines the format.
std::vector<float> Unpack(const PackedMatrix& matrix);

}  // namespace ringlet::quant
