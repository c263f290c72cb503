#include "model/hub/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

#include "core/error.h"

namespace ringlet::model::hub {

Descriptor TryLock(const std::filesystem::path& path) {
  constexpr mode_t kSharedWithGroup = 0664;
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, kSharedWithGroup));
  if (!lock || flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK || errno == EINTR) return {};
    throw Error(
        "Cannot lock {}: {}. Set HF_HUB_CACHE to a folder that you can write to, on a file "
        "system with locks.",
        path.string(), ErrnoText(errno));
  }
  fchmod(lock.get(), kSharedWithGroup);  // Overrides the umask; fails harmlessly for a non-owner.

  // Some Python clients delete the file on release, and a lock on a deleted file excludes nobody.
  struct stat held = {};
  struct stat named = {};
  const bool current = fstat(lock.get(), &held) == 0 && stat(path.c_str(), &named) == 0 &&
                       held.st_ino == named.st_ino;
  return current ? std::move(lock) : Descriptor();
}

}  // namespace ringlet::model::hub
