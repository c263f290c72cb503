#include "kernels/ops/device.h"

namespace ringlet::kernels {

Weight Device::AllocateWeightFor(WeightKernel kernel, const quant::WeightFormat& format,
                                 int64_t rows, int64_t cols) {
  // With no values it is plain, so that no kernel looks for scales.
  Weight weight =
      rows > 0 && cols > 0 ? Weight{format, rows, cols, nullptr, kernel} : Weight{{}, rows, cols};
  weight.data = AllocateBytes(layout().weight_bytes(weight));
  return weight;
}

KvCache Device::AllocateCache(const quant::RowFormat& format, int64_t pages, int64_t heads) {
  return {format, pages, heads, AllocateBytes(pages * heads * layout().kv_page_bytes(format))};
}

void Device::Fork(FunctionRef<void()> enqueue) {
  BeginSecondQueue();
  forked_ = true;
  const auto leave = [](bool* forking) { *forking = false; };
  const std::unique_ptr<bool, decltype(leave)> entered(&(forking_ = true), leave);
  enqueue();
}

}  // namespace ringlet::kernels
