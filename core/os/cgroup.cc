#include "core/os/cgroup.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "core/os/kernel_file.h"

namespace ringlet::inline core {
namespace {

namespace fs = std::filesystem;

// How one version of cgroups names things.
struct Dialect {
  std::string file_system;
  std::string controller;  // Empty in version 2, which has one hierarchy for all.
  std::vector<std::pair<const char*, const char*>> limits;  // A file, and a label in it.
  const char* usage;
  std::vector<const char*> reclaimable;  // Labels in memory.stat. They leave out shared memory.
};

std::vector<Dialect> Dialects() {
  // Above memory.high a process is throttled almost to a halt. The hierarchical limit includes
  // those of ancestors that a container cannot see.
  return {{"cgroup2",
           "",
           {{"memory.max", ""}, {"memory.high", ""}},
           "memory.current",
           {"active_file ", "inactive_file ", "slab_reclaimable "}},
          {"cgroup",
           "memory",
           {{"memory.limit_in_bytes", ""}, {"memory.stat", "hierarchical_memory_limit "}},
           "memory.usage_in_bytes",
           {"total_active_file ", "total_inactive_file "}}};
}

bool ListHas(const std::string& list, const std::string& item) {
  return ("," + list + ",").find("," + item + ",") != std::string::npos;
}

// mountinfo writes a space or a backslash as three octal digits.
std::string Unescape(std::string text) {
  for (size_t at = 0; at + 3 < text.size(); ++at) {
    if (text[at] != '\\') continue;
    int code = 0;
    std::from_chars(&text[at + 1], &text[at + 4], code, 8);
    text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

// Empty if the process is in no hierarchy of this dialect.
fs::path OwnCgroup(const fs::path& root, const Dialect& dialect) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (ListHas(controllers, dialect.controller)) return path;
  }
  return {};
}

// The folders of the process's cgroup and of the ancestors that are mounted.
std::vector<fs::path> Lineage(const fs::path& root, const Dialect& dialect) {
  const fs::path own = OwnCgroup(root, dialect);
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string skipped, top, mount_point, file_system, options;
    fields >> skipped >> skipped >> skipped >> top >> mount_point;
    while (fields && skipped != "-") fields >> skipped;
    fields >> file_system >> skipped >> options;
    if (file_system != dialect.file_system) continue;
    if (!dialect.controller.empty() && !ListHas(options, dialect.controller)) continue;
    // A container mounts only its own part of the hierarchy.
    const fs::path below = own.lexically_relative(Unescape(top));
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / fs::path(Unescape(mount_point)).relative_path());
    for (const fs::path& part : below) folders.push_back(folders.back() / part);
  }
  return folders;
}

int64_t UsedBytes(const fs::path& folder, const Dialect& dialect) {
  int64_t used = ReadNumber(folder / dialect.usage).value_or(0);
  for (const char* label : dialect.reclaimable) {
    used -= ReadNumber(folder / "memory.stat", label).value_or(0);
  }
  return std::max<int64_t>(used, 0);
}

}  // namespace

std::optional<int64_t> CgroupRoom(const fs::path& root) {
  std::optional<int64_t> least;
  for (const Dialect& dialect : Dialects()) {
    for (const fs::path& folder : Lineage(root, dialect)) {
      for (const auto& [file, label] : dialect.limits) {
        const std::optional<int64_t> limit = ReadNumber(folder / file, label);
        if (!limit) continue;
        const int64_t room = std::max<int64_t>(*limit - UsedBytes(folder, dialect), 0);
        least = std::min(least.value_or(room), room);
      }
    }
  }
  return least;
}

}  // namespace ringlet::inline core
