#include "kernels/cuda/gpu.h"

#include <cstdlib>

#include "kernels/cuda/cuda_backend.h"

namespace ringlet::kernels {

namespace {

using cuda::Check;

cudaDeviceProp PropertiesOf(int index) {
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, index), "describe the GPU");
  return properties;
}

}  // namespace

int CountGpus() {
  // Loading a kernel at its first launch may wait for the device, which may be waiting for a peer.
  setenv("CUDA_MODULE_LOADING", "EAGER", /*overwrite=*/0);
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw Error("NVIDIA's driver is missing, or too old for CUDA {}. Install a newer one",
                CUDART_VERSION / 1000);
  }
  if (status != cudaSuccess || count == 0) {
    throw Error("no GPU is visible ({}). Check nvidia-smi and CUDA_VISIBLE_DEVICES",
                cudaGetErrorString(status));
  }
  for (int index = 0; index < count; ++index) {
    const cudaDeviceProp properties = PropertiesOf(index);
    if (properties.major >= 8) continue;
    throw Error(
        "{} has compute capability {}.{}, and the kernels need 8.0. Hide it with "
        "CUDA_VISIBLE_DEVICES",
        properties.name, properties.major, properties.minor);
  }
  return count;
}

Gpu FindGpu(int index) {
  index %= CountGpus();
  const cudaDeviceProp properties = PropertiesOf(index);
  Gpu gpu{index, properties.name};
  for (const char byte : properties.uuid.bytes)
    gpu.id += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  // Tensor cores add in their own way in each generation, and each toolkit has its own `exp`.
  gpu.arithmetic =
      fmt::format("cuda sm_{}{} toolkit-{}", properties.major, properties.minor, CUDART_VERSION);
  gpu.unified = properties.integrated != 0;
  int limited = 0;
  Check(cudaDeviceGetAttribute(&limited, cudaDevAttrKernelExecTimeout, index), "describe the GPU");
  gpu.has_watchdog = limited != 0;
  gpu.multiprocessors = properties.multiProcessorCount;
  Check(cudaDriverGetVersion(&gpu.driver_version), "describe the driver");
  size_t free = 0;
  size_t total = 0;
  Check(cudaSetDevice(gpu.index), "open the GPU");
  Check(cudaMemGetInfo(&free, &total), "read the GPU's free memory");
  gpu.free_bytes = static_cast<int64_t>(free);
  return gpu;
}

double MeasureCopyBandwidth(const Gpu& gpu) {
  constexpr int64_t kBytes = 512 * kMiB;
  constexpr int kCopies = 8;
  Check(cudaSetDevice(gpu.index), "open the GPU");
  cuda::Memory memory(0);
  std::byte* from = memory.OnDevice(kBytes);
  std::byte* to = memory.OnDevice(kBytes);
  cuda::Stream stream;
  Check(cudaMemsetAsync(from, 0x5A, kBytes, stream.get()), "fill memory");
  double best = 0;
  for (int round = 0; round < 3; ++round) {
    const TimePoint start = Clock::now();
    for (int i = 0; i < kCopies; ++i)
      stream.Enqueued(cudaMemcpyAsync(to, from, kBytes, cudaMemcpyDeviceToDevice, stream.get()),
                      "copy");
    stream.Wait();
    best = std::max(best, 2.0 * kCopies * kBytes / SecondsSince(start));
  }
  return best;
}

std::unique_ptr<Backend> MakeCudaBackend(const Gpu& gpu, Activations activations,
                                         const CudaSizes& sizes) {
  Check(cudaSetDevice(gpu.index), "open the GPU");
  return std::make_unique<cuda::CudaBackend>(gpu, activations, sizes);
}

}  // namespace ringlet::kernels
