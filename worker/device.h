#pragma once

#include <memory>
#include <optional>

#include "core/device.h"
#include "kernels/cuda/gpu.h"

namespace ringlet::worker {

// kCpu or kCuda. Logs why kAuto came to the CPU, and throws InputError if kCuda cannot be had.
DeviceType ResolveDevice(DeviceType wish);

// On the CPU if there is no GPU.
std::unique_ptr<kernels::Backend> MakeBackend(const std::optional<kernels::Gpu>& gpu, int threads,
                                              kernels::Activations activations);

// Runs every kernel beside the reference, and throws InputError if one disagrees. `backend` keeps
// the operands, so it should be one that is not used afterwards.
void RequireSoundKernels(kernels::Backend& backend, kernels::Activations activations);

}  // namespace ringlet::worker
