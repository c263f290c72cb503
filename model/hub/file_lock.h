#pragma once

#include <filesystem>

#include "core/os/file.h"

namespace ringlet::model::hub {

// Takes the flock that Python's filelock package takes, without waiting. The descriptor holds it
// until closed, or until the process dies; it is empty if another holds the lock. Throws Error.
Descriptor TryLock(const std::filesystem::path& path);

}  // namespace ringlet::model::hub
