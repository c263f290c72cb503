#include "model/shard_cache/cache_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include "core/error.h"
#include "core/os/file_stamp.h"
#include "core/units.h"

namespace ringlet::model {
namespace {

constexpr int64_t kFlushBytes = 64 * kMiB;

Descriptor OpenToPatch(const std::filesystem::path& path) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file)
    throw InputError("Cannot write {}: {}. {}", path.string(), ErrnoText(errno), kShardCacheRemedy);
  return file;
}

}  // namespace

CacheFile::CacheFile(const std::filesystem::path& path)
    : path_(path), descriptor_(OpenToPatch(path)), uncached_(InputFile(path)) {}

int64_t CacheFile::size() const { return FileStamp::Of(descriptor_).size; }

void CacheFile::Resize(int64_t bytes) {
  if (size() != bytes && ftruncate(descriptor_.get(), bytes) != 0) Fail(errno);
}

bool CacheFile::Read(int64_t offset, std::span<std::byte> into) const {
  thread_local std::vector<std::byte> scratch;
  scratch.resize(std::max<size_t>(scratch.size(), UncachedFile::ScratchFor(std::ssize(into))));
  return !uncached_.ReadAt(offset, into, scratch);
}

void CacheFile::Write(int64_t offset, std::span<const std::byte> bytes) {
  for (std::span rest = bytes; !rest.empty();) {
    const ssize_t count = pwrite(descriptor_.get(), rest.data(), rest.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) Fail(errno);
    offset += count;
    rest = rest.subspan(count);
  }
  // This starts the disk on what is dirty, and drops what it has finished.
  const int64_t before = written_.fetch_add(std::ssize(bytes));
  if ((before + std::ssize(bytes)) / kFlushBytes != before / kFlushBytes)
    posix_fadvise(descriptor_.get(), 0, 0, POSIX_FADV_DONTNEED);
}

void CacheFile::Sync() {
  if (fdatasync(descriptor_.get()) != 0) Fail(errno);
  posix_fadvise(descriptor_.get(), 0, 0, POSIX_FADV_DONTNEED);
}

void CacheFile::Fail(int error) const {
  throw InputError("Cannot write {}: {}. {}", path_.string(), ErrnoText(error), kShardCacheRemedy);
}

}  // namespace ringlet::model
