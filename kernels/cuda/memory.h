#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/os/mapping.h"
#include "kernels/cuda/runtime.h"

namespace ringlet::kernels::cuda {

// Hands out zeroed memory until it is destroyed. Call only while the device is idle.
class Memory {
 public:
  explicit Memory(int64_t slab_bytes) : slab_bytes_(slab_bytes) {}

  // The driver allocates in units of 2 MiB, and a model has tens of thousands of matrices of about
  // that size. So these are cut from slabs.
  std::byte* OnDevice(int64_t bytes);
  // The host's, at an address that kernels may use too.
  std::byte* Pinned(int64_t bytes);
  // Pins host memory that a NIC can reach without GPUDirect, and returns where kernels find it.
  std::byte* Attach(std::shared_ptr<const Mapping> mapping);

  int64_t allocated_bytes() const { return allocated_; }

 private:
  int64_t slab_bytes_;
  int64_t allocated_ = 0;
  std::vector<DeviceBytes> slabs_;
  std::multimap<int64_t, std::byte*> tails_;  // What is left of the slabs, by length.
  std::vector<PinnedBytes> pinned_;
  std::vector<std::shared_ptr<const Mapping>> mappings_;
  std::vector<Registration> registrations_;
};

}  // namespace ringlet::kernels::cuda
