#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/dtype.h"
#include "core/units.h"
#include "quant/row_format.h"

// What the rest of the program may ask about a weight format. The answers are in quant/weights/.
namespace ringlet::quant {

// Each has a file in quant/weights/, which weights/all.h includes.
enum class Encoding : uint8_t {
  kPlain,
  kFp8,
  kMxfp4,
  kMxfp4Csf,
  kExl3,
  kTensorFp8,
  kChannelFp8,
  kNvfp4,
  kInt4,
  kCount,
};

enum class Codebook : uint8_t { k3Inst, kMcg, kMul1 };

inline constexpr int64_t kMxGroup = 32;
inline constexpr int64_t kNvGroup = 16;

// The side of a block that spans the matrix, however large that is and wherever it is cut.
inline constexpr int32_t kWholeAxis = 1 << 30;

// How the values of a matrix [outputs, inputs] are coded: an encoding and its parameters.
struct WeightFormat {
  DType dtype = DType::kBf16;  // Of plain values, and of int4's scales.
  Encoding encoding = Encoding::kPlain;

  // The weights that share a scale, where the encoding leaves that open. A side is a power of two
  // up to 128, or kWholeAxis.
  int32_t block_rows = 1;
  int32_t block_cols = 1;
  bool e8m0_scales = false;  // Block FP8, as stored. They are F32 in memory.
  bool zero_points = false;  // Int4.

  int32_t exceptions = 0;  // CSF: in the whole matrix, and so the most in any part of it.

  // EXL3.
  int32_t half_bits = 0;  // Twice the bits of a weight.
  Codebook codebook = Codebook::k3Inst;

  bool operator==(const WeightFormat&) const = default;
};

// A matrix may be cut at multiples of these.
struct CutUnits {
  int64_t rows;
  int64_t cols;
};

// What a plane of codes or scales holds. kNibbles is two 4-bit codes, the even column's low, and
// kZeroPoint a byte from 0 to 15.
enum class Element : uint8_t { kNone, kF32, kBf16, kF16, kE4m3, kE8m0, kNibbles, kZeroPoint };

// A row-major plane with one element for each block of weights. The last blocks may be short.
struct PlaneGrid {
  Element element = Element::kNone;
  int64_t block_rows = 1;
  int64_t block_cols = 1;

  int64_t element_bytes() const;
  // Of the plane of a matrix with this many rows, or columns.
  int64_t rows(int64_t of) const {
    return element == Element::kNone ? 0 : DivideUp(of, block_rows);
  }
  int64_t row_bytes(int64_t of) const { return DivideUp(of, block_cols) * element_bytes(); }

  bool operator==(const PlaneGrid&) const = default;
};

// For a PackedMatrix's codes, scales and extras.
using PlaneGrids = std::array<PlaneGrid, 3>;

int64_t BytesIn(const PlaneGrids& grids, int64_t rows, int64_t cols);

struct FormatTraits {
  std::string_view name;
  CutUnits units;
  // Set if each weight can be decoded alone. That is all that the general kernel needs.
  std::optional<PlaneGrids> grids;
};

// The rest goes to the file of `format.encoding`.

FormatTraits TraitsOf(const WeightFormat& format);

inline CutUnits UnitsOf(const WeightFormat& format) { return TraitsOf(format).units; }

// In a checkpoint.
int64_t StoredBytes(const WeightFormat& format, int64_t rows, int64_t cols);

// The inputs that exact mode sums together, in a matrix that has `stride` of them for each head:
// the fewest whole heads at which every kernel can cut it.
int64_t CellOf(const WeightFormat& format, int64_t stride);

// The format of the matrix whose planes are the transposes of this one's, if there is one.
std::optional<WeightFormat> Transposed(const WeightFormat& format);

// Set if a row's stored codes and scales, one after the other, are a RowFormat. Such a table can
// stay on disk.
std::optional<RowFormat> RowFormatOf(const WeightFormat& format, int64_t cols);

// Each encoding with common parameters, for checks and tests.
std::vector<WeightFormat> Examples();

}  // namespace ringlet::quant
