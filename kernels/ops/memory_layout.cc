#include "kernels/ops/memory_layout.h"

#include <algorithm>

#include "core/tiles.h"
#include "core/units.h"
#include "kernels/cpu/weight_layout.h"
#include "kernels/cuda/weight_layout.h"
#include "kernels/ops/general_weight.h"

namespace ringlet::kernels {

int64_t MemoryLayout::weight_bytes(const Weight& weight) const {
  if (weight.rows == 0 || weight.cols == 0) return 0;
  return weight.kernel == WeightKernel::kGeneral
             ? GeneralWeightBytes(weight.format, weight.rows, weight.cols)
             : tuned_weight_bytes(weight);
}

constexpr MemoryLayout kCpuLayout = {
    // Whole cache lines, and one more for AddressSanitizer to guard.
    .padded = [](int64_t bytes) { return RoundUp(bytes, 64) + 64; },
    .tuned_weight_bytes = [](const Weight& weight) { return PanelLayoutOf(weight).bytes(); },
    // Plain values lie in panels, as a matrix's outputs do.
    .kv_page_bytes =
        [](const quant::RowFormat& format) {
          if (format.coded > 0) return kPageTokens * 2 * format.bytes();
          return kPageTokens * (format.width + RoundUp(format.width, kPanelRows)) *
                 BytesOf(format.dtype);
        }};

constexpr MemoryLayout kCudaLayout = {
    .padded = [](int64_t bytes) { return RoundUp(std::max<int64_t>(bytes, 1), 256); },
    .tuned_weight_bytes = [](const Weight& weight) { return cuda::WeightLayout(weight).bytes; },
    .kv_page_bytes =
        [](const quant::RowFormat& format) { return kPageTokens * 2 * format.bytes(); },
    .activation_dtype = DType::kBf16};

}  // namespace ringlet::kernels
