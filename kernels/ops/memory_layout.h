#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "quant/weight_format.h"

namespace ringlet::kernels {

// How much memory things take on one kind of device. Its back end allocates by this, and the
// planner, which has no device, counts by it.
struct MemoryLayout {
  // What an allocation takes, with its alignment and any gap after it.
  int64_t (*padded)(int64_t bytes);
  int64_t (*weight_bytes)(const quant::WeightFormat& format, int64_t rows, int64_t cols);
  // One page of one KV head's keys and values.
  int64_t (*kv_page_bytes)(DType dtype, int64_t head_dim);
};

extern const MemoryLayout kCpuLayout;
extern const MemoryLayout kCudaLayout;

}  // namespace ringlet::kernels
