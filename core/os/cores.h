#pragma once

#include <filesystem>
#include <span>
#include <vector>

namespace ringlet::inline core {

// Those of `cores` that have at least 90% of the greatest capacity among them, such as a GB10's ten
// Cortex-X925. All, if the kernel gives no capacities. Tests give a `root` with their own sys/.
std::vector<int> FastestCores(std::span<const int> cores, const std::filesystem::path& root = "/");

// Pins the calling thread to the fastest of the cores that it may run on, and returns their count.
// It is not pinned to one, since other workers of the host might choose the same.
int PinToFastestCores();

}  // namespace ringlet::inline core
