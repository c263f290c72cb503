#include "kernels/cuda/memory.h"

#include <cstring>

#include "core/units.h"
#include "kernels/ops/memory_layout.h"

namespace ringlet::kernels::cuda {

std::byte* Memory::OnDevice(int64_t bytes) {
  const int64_t step = kCudaLayout.padded(bytes);
  allocated_ += step;
  auto tail = tails_.lower_bound(step);
  if (tail == tails_.end()) {
    // Whatever comes next is likely to be of this size too. Kernels read the whole word that a
    // last byte lies in.
    const int64_t length =
        step < slab_bytes_ ? slab_bytes_ / step * step : RoundUp(std::max<int64_t>(bytes, 1), 4);
    void* slab = nullptr;
    Check(cudaMalloc(&slab, length), "allocate " + FormatBytes(length));
    slabs_.emplace_back(static_cast<std::byte*>(slab));
    Check(cudaMemsetAsync(slab, 0, length, cudaStreamPerThread), "zero memory");
    Check(cudaStreamSynchronize(cudaStreamPerThread), "zero memory");
    tail = tails_.emplace(length, slabs_.back().get());
  }
  const auto [length, start] = *tail;
  tails_.erase(tail);
  if (length > step) tails_.emplace(length - step, start + step);
  return start;
}

std::byte* Memory::Pinned(int64_t bytes) {
  allocated_ += kCudaLayout.padded(bytes);
  void* start = nullptr;
  Check(cudaHostAlloc(&start, std::max<int64_t>(bytes, 1), cudaHostAllocMapped),
        "pin " + FormatBytes(bytes));
  std::memset(start, 0, bytes);
  return pinned_.emplace_back(static_cast<std::byte*>(start)).get();
}

std::byte* Memory::Attach(std::shared_ptr<const Mapping> mapping) {
  const Mapping& host = *mappings_.emplace_back(std::move(mapping));
  allocated_ += host.size();
  Check(cudaHostRegister(host.data(), host.size(), cudaHostRegisterMapped),
        "pin the ring's memory");
  registrations_.emplace_back(host.data());
  void* address = nullptr;
  Check(cudaHostGetDevicePointer(&address, host.data(), 0), "map the ring's memory");
  return static_cast<std::byte*>(address);
}

}  // namespace ringlet::kernels::cuda
