#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace ringlet::inline core {

// Of Ringlet.
std::string Version();

std::string HostName();
std::string KernelRelease();

// Equal for processes under one kernel.
std::string BootId();

// Equal for processes that can share memory: those under one kernel and in one network namespace.
std::string HostId();

// The cores that this process may run on.
int UsableCores();

// What this process could allocate without swapping: MemAvailable, which unlike MemFree counts the
// page cache as free, lowered to the room left under the limits of its cgroups. Tests give a
// `root` with their own proc/ and sys/.
int64_t AvailableMemory(const std::filesystem::path& root = "/");

// Whether NVIDIA's driver keeps the system memory that CUDA frees, as it does from version 590 on.
// No counter shows how much, and MemAvailable leaves it out.
bool DriverPoolsMemory(const std::filesystem::path& root = "/");

// Whether the kernel has set memory aside for kexec handover, as Ubuntu's 7.0 does. Pages there
// must be moved before a NIC can pin them, which fails once memory is short.
bool HasKexecHandoverScratch(const std::filesystem::path& root = "/");

// What this process holds in memory, and the most that it has held at one time.
int64_t ResidentBytes();
int64_t PeakResidentBytes();

// Unpredictable bits from the kernel.
uint64_t RandomBits();

}  // namespace ringlet::inline core
