#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <string_view>

namespace ringlet::inline core {

// The longest wait for a peer or a disk on a GPU that drives a display. Its watchdog ends a kernel,
// and the process's use of CUDA, after about 7 s.
inline constexpr auto kWaitUnderWatchdog = std::chrono::seconds(5);

// Where a user wants the kernels to run. kAuto is a GPU if there is one.
enum class DeviceType { kAuto, kCpu, kCuda };
inline constexpr std::array kDevices = {DeviceType::kAuto, DeviceType::kCpu, DeviceType::kCuda};

constexpr std::string_view NameOf(DeviceType device) {
  constexpr std::array kNames = {"auto", "cpu", "cuda"};
  return kNames.at(static_cast<size_t>(device));
}

}  // namespace ringlet::inline core
