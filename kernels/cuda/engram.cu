// The rows of an Engram table that a step reads.
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/ops/rules/engram.h"

namespace ringlet::kernels::cuda {
namespace {

// One block, since the history must not change until every address is known.
__global__ void AddressEngramKernel(EngramHash hash, DeviceSpan<const TokenRow> rows,
                                    int64_t* addresses, int64_t* count) {
  FollowPreviousKernel();
  const int64_t each = hash.sub_tables.size;
  if (Thread() == 0) *count = rows.size * each;
  for (int64_t i = Thread(); i < rows.size * each; i += Threads())
    addresses[i] = EngramAddress(hash, rows, i / each, hash.sub_tables[i % each]);
  __syncthreads();
  for (int64_t r = Thread(); r < rows.size; r += Threads()) AddToHistory(hash, rows, r);
}

void AddressEngram(CudaBackend& gpu, const EngramHash& hash, DeviceSpan<const TokenRow> rows,
                   int64_t* addresses, int64_t* count) {
  Launch(gpu.stream(), AddressEngramKernel,
         {.threads = ThreadsFor(4 * rows.size * hash.sub_tables.size)}, hash, rows, addresses,
         count);
}

}  // namespace

void BindEngram(CudaBackend& gpu) { gpu.AddressEngram.Bind(AddressEngram, gpu); }

}  // namespace ringlet::kernels::cuda
