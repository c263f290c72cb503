#include "kernels/host/host_memory.h"

#include <algorithm>

#include "core/units.h"
#include "kernels/ops/memory_layout.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) void()
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) void()
#endif

namespace ringlet::kernels {
namespace {

constexpr int64_t kMappingBytes = 256 * kMiB;

}  // namespace

HostMemory::~HostMemory() {
  for ([[maybe_unused]] const Mapping& mapping : mappings_) {
    ASAN_UNPOISON_MEMORY_REGION(mapping.data(), mapping.size());
  }
}

std::byte* HostMemory::Allocate(int64_t bytes) {
  const int64_t taken = kCpuLayout.padded(bytes);
  if (mappings_.empty() || used_of_last_ + taken > mappings_.back().size()) {
    mappings_.push_back(Mapping::Private(std::max(taken, kMappingBytes)));
    used_of_last_ = 0;
  }
  std::byte* start = mappings_.back().data() + used_of_last_;
  ASAN_POISON_MEMORY_REGION(start + bytes, taken - bytes);
  used_of_last_ += taken;
  allocated_ += taken;
  return start;
}

}  // namespace ringlet::kernels
