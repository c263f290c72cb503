#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "kernels/ops/views.h"

namespace ringlet::kernels {

// How much memory things take on one kind of device. Its back end allocates by this, and the
// planner, which has no device, counts by it.
struct MemoryLayout {
  // What an allocation takes, with its alignment and any gap after it.
  int64_t (*padded)(int64_t bytes);
  // Of a matrix that has values, for a kernel other than the general one. `data` is not read.
  int64_t (*tuned_weight_bytes)(const Weight& weight);
  // One page of one KV head's keys and values.
  int64_t (*kv_page_bytes)(const quant::RowFormat& format);
  // What its GEMMs round their inputs to, if they may, and so a type that any TypedMatrix may have.
  DType activation_dtype = DType::kF32;

  int64_t weight_bytes(const Weight& weight) const;
  // For the format's fastest kernel.
  int64_t weight_bytes(const quant::WeightFormat& format, int64_t rows, int64_t cols) const {
    return weight_bytes({format, rows, cols, nullptr, FastestKernelFor(format.encoding)});
  }
};

extern const MemoryLayout kCpuLayout;
extern const MemoryLayout kCudaLayout;

}  // namespace ringlet::kernels
