#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "quant/csf_plane.h"
#include "quant/weight_format.h"

namespace ringlet::quant {

// Rows of bytes in host memory, with no alignment.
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

  const std::byte* Row(int64_t row) const { return data + row * pitch; }
  const uint8_t* Bytes(int64_t row) const { return reinterpret_cast<const uint8_t*>(Row(row)); }
};

// A matrix, or a piece of one that is cut at its format's units, as readers hand it to back ends.
//
//              codes                        scales                    extras
//   plain      [rows, cols] values
//   FP8        [rows, cols] E4M3            a grid of F32, by block
//   MXFP4      [rows, cols] E2M1 pairs      [rows, cols / 32] E8M0
//   MXFP4-CSF  the same                     one row: the slabs        one row: the exceptions
//   EXL3       [cols / 16, rows / 16] tiles one row: F16, by output   one row: F16, by input
//
// EXL3's planes have both sizes rounded up to kHadamardBlock.
struct PackedMatrix {
  WeightFormat format;
  int64_t rows = 0;
  int64_t cols = 0;
  Plane codes;
  Plane scales;
  Plane extras;
};

CsfPlane CsfPlaneOf(const PackedMatrix& matrix);

// The slow, obvious decoder, which defines each format: [rows, cols] values.
std::vector<float> Unpack(const PackedMatrix& matrix);

}  // namespace ringlet::quant
