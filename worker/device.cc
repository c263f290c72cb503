#include "worker/device.h"

#include "core/log.h"
#include "kernels/check/kernel_checks.h"
#include "kernels/cpu/cpu_backend.h"

namespace ringlet::worker {

DeviceType ResolveDevice(DeviceType wish) {
  if (wish == DeviceType::kCpu) return wish;
  try {
    kernels::CountGpus();
    return DeviceType::kCuda;
  } catch (const Error& error) {
    if (wish == DeviceType::kCuda)
      throw InputError("--device cuda cannot be used: {}, or use --device cpu.", error.what());
    LogInfo("Computing on the CPU. To use a GPU: {}.", error.what());
    return DeviceType::kCpu;
  }
}

std::unique_ptr<kernels::Backend> MakeBackend(const std::optional<kernels::Gpu>& gpu, int threads,
                                              kernels::Activations activations) {
  if (gpu) return kernels::MakeCudaBackend(*gpu, activations);
  return std::make_unique<kernels::CpuBackend>(threads, activations);
}

void RequireSoundKernels(kernels::Backend& backend, kernels::Activations activations) {
  for (const kernels::KernelCheck& check : kernels::CheckKernels(backend, activations)) {
    if (check.passed()) continue;
    throw InputError(
        "The kernel for {} is wrong on {}: it is off by {:.2g}, and {:.2g} is allowed. Use "
        "--device cpu, and report this with the receipt of `ringlet qualify`.",
        check.name, backend.arithmetic(), check.error, check.allowed);
  }
}

}  // namespace ringlet::worker
