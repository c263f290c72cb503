#include "core/os/host.h"

#include <sched.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>

#include "core/error.h"
#include "core/os/cgroup.h"
#include "core/os/kernel_file.h"
#include "core/units.h"

namespace ringlet::inline core {

std::string Version() { return RINGLET_VERSION; }

std::string KernelRelease() {
  utsname system = {};
  return uname(&system) == 0 ? system.release : "unknown";
}

std::string HostName() {
  std::array<char, 256> name = {};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

std::string BootId() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return boot;
}

std::string HostId() {
  std::error_code ignored;
  return fmt::format("{} {} {}", HostName(), BootId(),
                     std::filesystem::read_symlink("/proc/self/ns/net", ignored).string());
}

int UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

int64_t AvailableMemory(const std::filesystem::path& root) {
  const std::optional<int64_t> kibibytes = ReadNumber(root / "proc/meminfo", "MemAvailable:");
  if (!kibibytes) throw Error("Cannot read MemAvailable from /proc/meminfo. Mount /proc.");
  return std::min(*kibibytes * kKiB, CgroupRoom(root).value_or(INT64_MAX));
}

bool DriverPoolsMemory(const std::filesystem::path& root) {
  return ReadNumber(root / "proc/driver/nvidia/params", "EnableSystemMemoryPools:").value_or(0) !=
         0;
}

// Its pages count as free CMA pages, though they belong to no CMA area.
bool HasKexecHandoverScratch(const std::filesystem::path& root) {
  const std::filesystem::path meminfo = root / "proc/meminfo";
  return ReadNumber(meminfo, "CmaFree:").value_or(0) > ReadNumber(meminfo, "CmaTotal:").value_or(0);
}

int64_t ResidentBytes() { return ReadNumber("/proc/self/status", "VmRSS:").value_or(0) * kKiB; }

int64_t PeakResidentBytes() { return ReadNumber("/proc/self/status", "VmHWM:").value_or(0) * kKiB; }

uint64_t RandomBits() {
  uint64_t bits = 0;
  const ssize_t count = getrandom(&bits, sizeof bits, 0);
  RINGLET_CHECK(count == sizeof bits);
  return bits;
}

}  // namespace ringlet::inline core
