#include "tests/support/allocations.h"

#include <algorithm>
#include <cstdlib>
#include <new>

#include "core/error.h"

namespace {

thread_local int64_t allocations = 0;

void* Allocate(size_t bytes, size_t alignment = alignof(std::max_align_t)) {
  ++allocations;
  void* memory = nullptr;
  const int error = posix_memalign(&memory, std::max(alignment, sizeof memory), bytes);
  RINGLET_CHECK(error == 0);
  return memory;
}

}  // namespace

int64_t ringlet::AllocationsOfThisThread() { return allocations; }

// The standard library's array forms call these.
void* operator new(size_t bytes) { return Allocate(bytes); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return Allocate(bytes); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return Allocate(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
