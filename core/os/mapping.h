#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/os/file.h"

namespace ringlet::inline core {

// Mapped memory, zero until written and not resident until touched. Failures throw Error.
class Mapping {
 public:
  // Private memory, aligned to huge pages and backed by them where the system allows.
  static Mapping Private(int64_t bytes);
  // Memory that another process can map, given descriptor().
  static Mapping Shareable(int64_t bytes);
  static Mapping OfShared(Descriptor descriptor, int64_t bytes);

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  const Descriptor& descriptor() const { return descriptor_; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* start) const noexcept;
  };

  Mapping(int64_t bytes, int64_t alignment, Descriptor descriptor);

  Descriptor descriptor_;
  std::unique_ptr<std::byte, Unmap> region_;
  std::byte* data_;
  int64_t size_;
};

}  // namespace ringlet::inline core
