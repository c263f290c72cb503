#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/os/mapping.h"

namespace ringlet::kernels {

// Hands out zeroed memory, aligned to cache lines, until it is destroyed. Allocations are packed
// into large mappings so that small tensors share huge pages.
class HostMemory {
 public:
  HostMemory() = default;
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;
  ~HostMemory();

  std::byte* Allocate(int64_t bytes);
  int64_t allocated_bytes() const { return allocated_; }

 private:
  std::vector<Mapping> mappings_;
  int64_t used_of_last_ = 0;
  int64_t allocated_ = 0;
};

}  // namespace ringlet::kernels
