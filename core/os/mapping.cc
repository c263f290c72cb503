#include "core/os/mapping.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/error.h"
#include "core/units.h"

namespace ringlet::inline core {
namespace {

constexpr int64_t kHugePage = 2 * kMiB;

[[noreturn]] void FailToMap(int64_t bytes) {
  throw Error("Cannot allocate {}: {}. Free some memory, lower --max-model-len or add a node.",
              FormatBytes(bytes), ErrnoText(errno));
}

}  // namespace

void Mapping::Unmap::operator()(std::byte* start) const noexcept { munmap(start, bytes); }

Mapping::Mapping(int64_t bytes, int64_t alignment, Descriptor descriptor)
    : descriptor_(std::move(descriptor)), size_(bytes) {
  size_t length = bytes + alignment - 1;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                     descriptor_ ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, descriptor_.get(), 0);
  if (start == MAP_FAILED) FailToMap(bytes);
  region_ = {static_cast<std::byte*>(start), Unmap{length}};
  data_ = static_cast<std::byte*>(std::align(alignment, bytes, start, length));
}

Mapping Mapping::Private(int64_t bytes) {
  Mapping mapping(bytes, kHugePage, {});
  madvise(mapping.data(), bytes, MADV_HUGEPAGE);  // Where it fails, small pages are only slower.
  return mapping;
}

Mapping Mapping::Shareable(int64_t bytes) {
  // With no name in any file system, it cannot outlive its users, however they end.
  Descriptor descriptor(memfd_create("ringlet-arena", MFD_CLOEXEC));
  if (!descriptor || ftruncate(descriptor.get(), bytes) != 0) FailToMap(bytes);
  return {bytes, 1, std::move(descriptor)};
}

Mapping Mapping::OfShared(Descriptor descriptor, int64_t bytes) {
  struct stat status = {};
  if (fstat(descriptor.get(), &status) != 0 || status.st_size != bytes) {
    throw Error("A peer shared memory of the wrong size. Run the same build on every node.");
  }
  return {bytes, 1, std::move(descriptor)};
}

}  // namespace ringlet::inline core
