#pragma once

#include <filesystem>
#include <string>

#include <fmt/core.h>

#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "core/units.h"

namespace ringlet {

// A stand-in for the root of the file system, with /proc and /sys as a test writes them.
class KernelFiles {
 public:
  const std::filesystem::path& root() const { return scratch_.path(); }

  void Put(const std::string& path, const std::string& content) const {
    create_directories((root() / path).parent_path());
    WriteFile(root() / path, content);
  }

  void SetMemory(int64_t free, int64_t available) const {
    Put("proc/meminfo", fmt::format("MemTotal: 126877696 kB\nMemFree: {} kB\nMemAvailable: {} kB\n",
                                    free / kKiB, available / kKiB));
  }

 private:
  ScratchFolder scratch_;
};

}  // namespace ringlet
