#include "core/os/page_cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ringlet::inline core {

void PageCache::Unmap::operator()(std::byte* start) const noexcept { munmap(start, bytes); }

PageCache::PageCache(const InputFile& file) {
  // To a user who neither owns a file nor may write it, the kernel says that all of it is cached.
  struct stat status = {};
  const bool owned = fstat(file.descriptor().get(), &status) == 0 && status.st_uid == geteuid();
  if (!owned && access(file.path().c_str(), W_OK) != 0) return;
  const auto bytes = static_cast<size_t>(file.size());
  void* start = mmap(nullptr, bytes, PROT_NONE, MAP_SHARED, file.descriptor().get(), 0);
  if (start != MAP_FAILED) window_ = {static_cast<std::byte*>(start), Unmap{bytes}};
}

void PageCache::Evict(const InputFile& file) {
  fdatasync(file.descriptor().get());
  posix_fadvise(file.descriptor().get(), 0, 0, POSIX_FADV_DONTNEED);
}

bool PageCache::Has(int64_t offset, int64_t bytes) const {
  const auto has = [&](int64_t at) {
    unsigned char cached = 0;
    return mincore(window_.get() + at - at % getpagesize(), 1, &cached) == 0 && (cached & 1) != 0;
  };
  return window_ && has(offset) && has(offset + bytes / 2) && has(offset + bytes - 1);
}

}  // namespace ringlet::inline core
