#pragma once

#include <atomic>
#include <filesystem>
#include <span>

#include "core/os/uncached_file.h"

namespace ringlet::model {

// A file of the shard cache, which any thread may read and write anywhere. It keeps little in the
// page cache, which on unified memory competes with the weights.
class CacheFile {
 public:
  // Makes it if it is absent. Throws InputError, as all that writes does.
  explicit CacheFile(const std::filesystem::path& path);

  const Descriptor& descriptor() const { return descriptor_; }
  int64_t size() const;
  void Resize(int64_t bytes);

  // False if those bytes cannot be read.
  bool Read(int64_t offset, std::span<std::byte> into) const;
  void Write(int64_t offset, std::span<const std::byte> bytes);
  void Sync();

 private:
  [[noreturn]] void Fail(int error) const;

  std::filesystem::path path_;
  Descriptor descriptor_;
  UncachedFile uncached_;
  std::atomic<int64_t> written_ = 0;
};

inline constexpr const char* kShardCacheRemedy =
    "Free some space, as with `ringlet cache clear`, or set XDG_CACHE_HOME on that node to a "
    "folder "
    "on another disk.";

}  // namespace ringlet::model
