#pragma once

#include "core/tiles.h"
#include "core/units.h"
#include "kernels/ops/views.h"
#include "quant/trellis.h"

namespace ringlet::kernels::cuda {

// Inputs that two tensor-core steps take.
inline constexpr int kGroupInputs = 32;

// How a matrix lies on the device: [panel of 16 outputs][group of 32 inputs], and then what does
// not travel with the groups. So any stretch of a panel is one run of 16-byte pieces, whatever the
// format, and no bit of a checkpoint's codes is moved within its row.
//
//              a group                       scales                      extras
//   plain      [16][32] values
//   FP8        [16][32] codes                the checkpoint's grid, F32
//   MXFP4      [16][16] pairs, [16] scales
//   MXFP4-CSF  [16][16] pairs                a CsfPanel for each panel   the exceptions
//   NVFP4      [16][16] pairs, 32 scales                                 the global scale
//   EXL3       two tiles                     F16, by output              F16, by input
//
// The general kernel counts panels and groups too, but they have no bytes: see general_weight.h.
struct WeightLayout {
  // Followed by a 16-bit mask for each group. Its exceptions are by rising group * 16 + row, which
  // is their position.
  struct CsfPanel {
    uint8_t bases[kPanelRows];
    uint32_t first_exception;
    uint32_t end_exception;
  };

  constexpr explicit WeightLayout(const Weight& weight) {
    const quant::WeightFormat& format = weight.format;
    const int64_t rows = weight.rows;
    const int64_t cols = weight.cols;
    const bool trellis = weight.kernel == WeightKernel::kExl3;
    panels =
        static_cast<int>(RoundUp(rows, trellis ? quant::kHadamardBlock : kPanelRows) / kPanelRows);
    groups = static_cast<int>(RoundUp(cols, trellis ? quant::kHadamardBlock : kGroupInputs) /
                              kGroupInputs);
    constexpr int kValues = kPanelRows * kGroupInputs;
    int64_t scale_bytes = 0;
    int64_t extra_bytes = 0;
    switch (weight.kernel) {
      case WeightKernel::kPlain:
        group_bytes = kValues * static_cast<int>(BytesOf(format.dtype));
        break;
      case WeightKernel::kFp8:
        group_bytes = kValues;
        scale_pitch = 4 * Blocks(cols, format.block_cols);
        scale_bytes = int64_t{Blocks(rows, format.block_rows)} * scale_pitch;
        break;
      case WeightKernel::kMxfp4:
        group_bytes = kValues / 2 + kPanelRows;
        break;
      case WeightKernel::kMxfp4Csf:
        group_bytes = kValues / 2;
        scale_pitch = static_cast<int>(sizeof(CsfPanel) + RoundUp(2 * groups, 4));
        scale_bytes = int64_t{panels} * scale_pitch;
        extra_bytes = 4 * int64_t{format.exceptions};
        break;
      case WeightKernel::kNvfp4:
        group_bytes = kValues / 2 + 2 * kPanelRows;
        extra_bytes = panels > 0 && groups > 0 ? sizeof(float) : 0;
        break;
      case WeightKernel::kExl3:
        group_bytes = 2 * static_cast<int>(quant::TileBytes(format.half_bits));
        scale_bytes = 2 * panels * kPanelRows;
        extra_bytes = 2 * groups * kGroupInputs;
        break;
      case WeightKernel::kGeneral:
        break;
    }
    scales = GroupAt(panels, 0);
    extras = scales + scale_bytes;
    bytes = extras + extra_bytes;
  }

  // Among a group's NVFP4 scales. One word has the four that a quad of lanes needs.
  static constexpr int Nvfp4ScaleAt(int row, int half) { return row % 8 * 4 + half * 2 + row / 8; }

  // In 32 bits, which a device divides many times as fast.
  static constexpr int Blocks(int64_t size, int block) {
    return (static_cast<int>(size) + block - 1) / block;
  }

  constexpr int64_t GroupAt(int64_t panel, int64_t group) const {
    return (panel * groups + group) * group_bytes;
  }

  int panels = 0;
  int groups = 0;
  int group_bytes = 0;
  int scale_pitch = 0;  // Bytes of a row of FP8's grid, or of a CSF panel.
  int64_t scales = 0;   // Offsets, as are the next two.
  int64_t extras = 0;
  int64_t bytes = 0;
};

}  // namespace ringlet::kernels::cuda
