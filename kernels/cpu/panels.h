#pragma once

#include <cstddef>
#include <cstdint>

#include "core/tiles.h"
#include "kernels/ops/views.h"
#include "quant/trellis.h"

namespace ringlet::kernels {

// The CPU's one matrix layout. A panel is kPanelRows outputs, stored input by input, so a kernel
// reads it front to back and each output's sum runs over the inputs in order. One layout serves
// one token and a whole prompt, with the same bits for both; cached keys and values use it too.
struct Panels {
  const std::byte* data;
  DType dtype;
  int64_t count;   // Panels.
  int64_t size_k;  // Inputs to sum over.
  int64_t stride;  // Bytes from one panel to the next.
  int64_t pitch;   // And from one input to the next.
};

// Where element (output, input) lies in a matrix of `inputs` columns. BF16 outputs i and i + 8
// share a 32-bit lane, which a shift and a mask widen to two vectors of floats.
constexpr int64_t PanelIndex(DType dtype, int64_t inputs, int64_t output, int64_t input) {
  const int64_t row = output % kPanelRows;
  const int64_t place = dtype == DType::kBf16 ? row % 8 * 2 + row / 8 : row;
  return (output / kPanelRows * inputs + input) * kPanelRows + place;
}

// The panels that hold outputs [first, first + outputs); `first` starts a panel.
constexpr Panels PanelsOf(const std::byte* matrix, DType dtype, int64_t inputs, int64_t first,
                          int64_t outputs) {
  const int64_t stride = inputs * kPanelRows * BytesOf(dtype);
  return {matrix + first / kPanelRows * stride,
          dtype,
          (outputs + kPanelRows - 1) / kPanelRows,
          inputs,
          stride,
          kPanelRows * BytesOf(dtype)};
}

// A packed weight is the codes of all its panels, then their scales, then the rest, in the sizes
// that PanelLayoutOf gives. Of one panel:
//
//   FP8        For each two inputs, the two bytes of each output. For each block of inputs, one F32
//              scale, or 16 if the blocks are lower than a panel.
//   MXFP4      For each eight inputs, the four bytes of each output. For each group, 16 scales.
//   MXFP4-CSF  The same codes. A CsfPanel, and for each group a 16-bit mask of the rows' bits. The
//              rest is the matrix's exceptions.
//   NVFP4      As MXFP4, with its own groups. The rest is the global scale.
//   EXL3       For each 16 inputs a tile, whose ring is dealt to 8 lanes in equal runs and
//              stored as [16-bit word of the run][lane]. 16 F16 scales. The rest is the F16
//              scales of the inputs.
struct PackedPanels {
  WeightKernel kernel;
  quant::WeightFormat format;
  const std::byte* codes;
  int64_t stride;
  const std::byte* scales;
  int64_t scale_stride;
  const std::byte* rest;
  int64_t count;
  int64_t size_k;
  // CSF's scales cannot be entered in the middle. The first group to use, and the groups of a row.
  int64_t first_group;
  int64_t groups;
};

struct CsfPanel {
  uint8_t bases[kPanelRows];
  uint32_t first_exception;
  uint32_t end_exception;
};

// The most that one multiplication produces.
inline constexpr int64_t kBlockRows = 48;
inline constexpr int64_t kBlockOutputs = quant::kHadamardBlock;

}  // namespace ringlet::kernels
