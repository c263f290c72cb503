#include "core/os/cores.h"

#include <sched.h>

#include <algorithm>

#include <fmt/format.h>

#include "core/os/kernel_file.h"

namespace ringlet::inline core {

std::vector<int> FastestCores(std::span<const int> cores, const std::filesystem::path& root) {
  const auto capacity = [&](int core) {
    return ReadNumber(root / fmt::format("sys/devices/system/cpu/cpu{}/cpu_capacity", core))
        .value_or(0);
  };
  int64_t greatest = 0;
  for (const int core : cores) greatest = std::max(greatest, capacity(core));
  std::vector<int> fastest;
  std::ranges::copy_if(cores, std::back_inserter(fastest),
                       [&](int core) { return 10 * capacity(core) >= 9 * greatest; });
  return fastest;
}

int PinToFastestCores() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return 1;
  std::vector<int> allowed;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) allowed.push_back(core);
  }
  CPU_ZERO(&set);
  for (const int core : FastestCores(allowed)) CPU_SET(core, &set);
  sched_setaffinity(0, sizeof set, &set);  // If it is refused, the thread runs where it did.
  return CPU_COUNT(&set);
}

}  // namespace ringlet::inline core
