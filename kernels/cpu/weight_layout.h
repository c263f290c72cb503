#pragma once

#include "core/check.h"
#include "kernels/cpu/panels.h"
#include "kernels/ops/views.h"

namespace ringlet::kernels {

// The sizes of a weight in the layouts of panels.h. Nothing is expanded.
struct PanelLayout {
  int64_t panels = 0;
  int64_t codes_per_panel = 0;  // Bytes, as are the next two.
  int64_t scales_per_panel = 0;
  int64_t rest = 0;

  int64_t bytes() const { return panels * (codes_per_panel + scales_per_panel) + rest; }
};

// For a kernel other than the general one.
inline PanelLayout PanelLayoutOf(const Weight& weight) {
  const quant::WeightFormat& format = weight.format;
  const int64_t cols = weight.cols;
  if (weight.rows == 0 || cols == 0) return {};
  const int64_t panels = DivideUp(weight.rows, kPanelRows);
  switch (weight.kernel) {
    case WeightKernel::kPlain:
      return {panels, kPanelRows * cols * BytesOf(format.dtype)};
    case WeightKernel::kFp8:
      return {panels, kPanelRows * RoundUp(cols, 2),
              (format.block_rows < kPanelRows ? kPanelRows : 1) * 4 *
                  DivideUp(cols, format.block_cols)};
    case WeightKernel::kMxfp4:
      return {panels, kPanelRows * cols / 2, kPanelRows * cols / quant::kMxGroup};
    case WeightKernel::kMxfp4Csf:
      return {panels, kPanelRows * cols / 2,
              int64_t{sizeof(CsfPanel)} + RoundUp(2 * cols / quant::kMxGroup, 4),
              4 * int64_t{format.exceptions}};
    case WeightKernel::kNvfp4:
      return {panels, kPanelRows * cols / 2, kPanelRows * cols / quant::kNvGroup, sizeof(float)};
    case WeightKernel::kExl3: {
      const int64_t padded = RoundUp(cols, quant::kHadamardBlock);
      return {RoundUp(weight.rows, quant::kHadamardBlock) / kPanelRows, padded * format.half_bits,
              2 * kPanelRows, 2 * padded};
    }
    case WeightKernel::kGeneral:
      break;
  }
  FailCheck("the general kernel has no panels", __FILE__, __LINE__);
}

}  // namespace ringlet::kernels
