#include "kernels/ops/device.h"

namespace ringlet::kernels {

Weight Device::AllocateWeight(const quant::WeightFormat& format, int64_t rows, int64_t cols) {
  // With no values it is plain, so that no kernel looks for scales.
  return {rows > 0 && cols > 0 ? format : quant::WeightFormat{}, rows, cols,
          AllocateBytes(layout().weight_bytes(format, rows, cols))};
}

KvCache Device::AllocateCache(DType dtype, int64_t pages, int64_t heads, int64_t head_dim) {
  return {dtype, pages, heads, head_dim,
          AllocateBytes(pages * heads * layout().kv_page_bytes(dtype, head_dim))};
}

}  // namespace ringlet::kernels
