#include "model/hub/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/error.h"
#include "core/units.h"

namespace ringlet::model::hub {

PartialFile::PartialFile(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (!descriptor_ || !FlushAndEvict()) Fail();  // A killed run leaves dirty pages.
}

PartialFile::~PartialFile() { FlushAndEvict(); }

void PartialFile::ReadAll(const ByteSink& sink) const {
  const InputFile file(path_);
  std::string piece;
  for (int64_t offset = 0; offset < file.size();) {
    piece.resize(std::min(4 * kMiB, file.size() - offset));
    file.ReadAt(offset, std::as_writable_bytes(std::span(piece)));
    offset += std::ssize(piece);
    // From the start, for a folio that straddles two pieces; not to the end, to spare readahead.
    posix_fadvise(file.descriptor().get(), 0, offset, POSIX_FADV_DONTNEED);
    sink(piece);
  }
}

void PartialFile::Append(std::string_view bytes) {
  constexpr int64_t kWritebackBytes = 4 * kMiB;
  const int64_t before = cached_bytes_;
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) Fail();
    bytes.remove_prefix(count);
    cached_bytes_ += count;
  }
  if (cached_bytes_ >= kMaxCachedBytes) {
    if (!FlushAndEvict()) Fail();
    cached_bytes_ = 0;
  } else if (cached_bytes_ / kWritebackBytes != before / kWritebackBytes) {
    // Only starts the disk, so that the flush has little left to wait for.
    sync_file_range(descriptor_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
}

void PartialFile::CommitAs(const std::filesystem::path& blob) {
  if (!FlushAndEvict()) Fail();
  std::filesystem::rename(path_, blob);
}

// The kernel evicts only clean pages. It may decline, as on tmpfs, which costs only memory.
bool PartialFile::FlushAndEvict() const {
  if (fdatasync(descriptor_.get()) != 0) return false;
  posix_fadvise(descriptor_.get(), 0, 0, POSIX_FADV_DONTNEED);
  return true;
}

void PartialFile::Fail() const {
  throw Error(
      "Cannot write {}: {}. Check the folder's free space and permissions and run the command "
      "again to resume, or set HF_HUB_CACHE to another disk.",
      path_.string(), ErrnoText(errno));
}

}  // namespace ringlet::model::hub
