#pragma once

#include <memory>

#include "core/os/file.h"

namespace ringlet::inline core {

// Asks the kernel which parts of a file it has cached, without reading any.
class PageCache {
 public:
  explicit PageCache(const InputFile& file);

  // A guess from a few of its pages. False where the kernel will not tell.
  bool Has(int64_t offset, int64_t bytes) const;

  // Drops all of the file's pages, writing back those that are dirty. It is a request: pages that
  // some process has mapped stay.
  static void Evict(const InputFile& file);

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* start) const noexcept;
  };

  std::unique_ptr<std::byte, Unmap> window_;  // Never touched.
};

}  // namespace ringlet::inline core
