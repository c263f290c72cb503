#include "core/os/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/error.h"
#include "core/units.h"

namespace ringlet::inline core {
namespace {

[[noreturn]] void FailToWrite(const std::filesystem::path& path) {
  throw Error("Cannot write {}: {}. Check the folder's permissions and free space.", path.string(),
              ErrnoText(errno));
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

// O_NONBLOCK keeps a named pipe from hanging the open; regular files ignore it.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status = {};
  if (!descriptor_ || fstat(descriptor_.get(), &status) != 0) {
    throw InputError("Cannot read {}: {}. Check that the file is there and readable.",
                     path_.string(), ErrnoText(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    throw InputError("{} is not a regular file. Put the file in its place.", path_.string());
  }
  size_ = status.st_size;
}

void InputFile::ReadAt(int64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(descriptor_.get(), into.data(), into.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) {
      throw InputError("Cannot read {} at byte {}: {}. Copy or download the file again.",
                       path_.string(), offset, count == 0 ? "it ends there" : ErrnoText(errno));
    }
    offset += count;
    into = into.subspan(count);
  }
}

OutputFile::OutputFile(std::filesystem::path path)
    : path_(std::move(path)),
      partial_(fmt::format("{}.{}.partial", path_.string(), gettid())),
      descriptor_(open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (!descriptor_) FailToWrite(path_);
}

OutputFile::~OutputFile() {
  if (descriptor_) unlink(partial_.c_str());
}

void OutputFile::Append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailToWrite(path_);
    bytes = bytes.subspan(count);
  }
}

void OutputFile::Commit() {
  if (rename(partial_.c_str(), path_.c_str()) != 0) FailToWrite(path_);
  descriptor_ = {};
}

std::string ReadFile(const std::filesystem::path& path, int64_t max_bytes) {
  const InputFile file(path);
  if (file.size() > max_bytes) {
    throw InputError("{} is {}, over the limit of {}. Check that it is the right file.",
                     path.string(), FormatBytes(file.size()), FormatBytes(max_bytes));
  }
  std::string content(file.size(), '\0');
  file.ReadAt(0, std::as_writable_bytes(std::span(content)));
  return content;
}

void WriteFile(const std::filesystem::path& path, std::string_view content) {
  OutputFile file(path);
  file.Append(std::as_bytes(std::span(content)));
  file.Commit();
}

bool Present(const std::filesystem::path& path) {
  std::error_code ignored;
  return exists(symlink_status(path, ignored));
}

}  // namespace ringlet::inline core
