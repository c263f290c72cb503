#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/ops/backend.h"

namespace ringlet::kernels {

struct KernelTiming {
  std::string name;
  double seconds = 0;        // The median for one call.
  int64_t weight_bytes = 0;  // That a decode kernel must read; otherwise 0.
  int64_t flops = 0;         // Of a prefill kernel; otherwise 0.
};

// Times the kernels that matter most, at DeepSeek-V4.1's shapes divided by `shrink`. Decode kernels
// cycle through more weights than any hardware cache holds. Each format gets a new back end, which
// frees the last one's memory.
std::vector<KernelTiming> TimeKernels(const std::function<std::unique_ptr<Backend>()>& make_backend,
                                      int64_t shrink = 1);

}  // namespace ringlet::kernels
