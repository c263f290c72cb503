#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace ringlet::quant {

enum class Encoding : uint8_t {
  kPlain,
  kFp8,       // E4M3 codes, and a scale for each block.
  kMxfp4,     // E2M1 codes, and an E8M0 scale for each kMxGroup inputs of each output.
  kMxfp4Csf,  // The same, with the scales compressed: see csf_plane.h.
  kExl3,      // A trellis between two Hadamard transforms: see trellis.h.
};

enum class Codebook : uint8_t { k3Inst, kMcg, kMul1 };

inline constexpr int64_t kMxGroup = 32;

// How the values of a matrix [outputs, inputs] are coded.
struct WeightFormat {
  DType dtype = DType::kBf16;  // Of plain values.
  Encoding encoding = Encoding::kPlain;

  // FP8. The blocks are powers of two up to 128.
  int32_t block_rows = 1;
  int32_t block_cols = 1;
  bool e8m0_scales = false;  // As stored. They are F32 in memory.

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
CutUnits UnitsOf(const WeightFormat& format);

// The inputs that exact mode sums together, in a matrix that has `stride` of them for each head:
// the fewest whole heads at which every kernel can cut it.
int64_t CellOf(const WeightFormat& format, int64_t stride);

// In a checkpoint.
int64_t StoredBytes(const WeightFormat& format, int64_t rows, int64_t cols);

// In a back end, which holds the outputs in panels of kPanelRows. Nothing is expanded.
struct ResidentSize {
  int64_t panels = 0;
  int64_t codes_per_panel = 0;  // Bytes, as are the next two.
  int64_t scales_per_panel = 0;
  int64_t rest = 0;

  int64_t bytes() const { return panels * (codes_per_panel + scales_per_panel) + rest; }
};
ResidentSize ResidentSizeOf(const WeightFormat& format, int64_t rows, int64_t cols);

}  // namespace ringlet::quant
