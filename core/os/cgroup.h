#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace ringlet::inline core {

// The least room under the memory limit of this process's cgroup or of an ancestor, in version 1
// or 2. Page cache that the kernel can drop counts as room. Empty if no limit can be found.
// `root` holds proc/ and the mount points that it names.
std::optional<int64_t> CgroupRoom(const std::filesystem::path& root);

}  // namespace ringlet::inline core
