#include "kernels/ops/memory_layout.h"

#include <algorithm>

#include "core/tiles.h"
#include "core/units.h"
#include "kernels/cuda/weight_layout.h"

namespace ringlet::kernels {

constexpr MemoryLayout kCpuLayout = {
    // Whole cache lines, and one more for AddressSanitizer to guard.
    .padded = [](int64_t bytes) { return RoundUp(bytes, 64) + 64; },
    .weight_bytes = [](const quant::WeightFormat& format, int64_t rows,
                       int64_t cols) { return quant::ResidentSizeOf(format, rows, cols).bytes(); },
    // Values lie in panels, as a matrix's outputs do.
    .kv_page_bytes =
        [](DType dtype, int64_t head_dim) {
          return kPageTokens * (head_dim + RoundUp(head_dim, kPanelRows)) * BytesOf(dtype);
        }};

constexpr MemoryLayout kCudaLayout = {
    .padded = [](int64_t bytes) { return RoundUp(std::max<int64_t>(bytes, 1), 256); },
    .weight_bytes =
        [](const quant::WeightFormat& format, int64_t rows, int64_t cols) {
          return rows > 0 && cols > 0 ? cuda::WeightLayout(format, rows, cols).bytes : 0;
        },
    .kv_page_bytes = [](DType dtype,
                        int64_t head_dim) { return kPageTokens * 2 * head_dim * BytesOf(dtype); }};

}  // namespace ringlet::kernels
