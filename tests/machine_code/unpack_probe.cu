// The attention kernels' loader, alone in a loop, so that its instructions can be counted. Only the
// kind of code is known to the compiler. A thread unpacks eight eights in each round.
#include "kernels/cuda/row_loader.cuh"

namespace ringlet::kernels::cuda {

template <RowCodec::Code kCode>
__global__ void UnpackProbe(RowCodec codec, const std::byte* const* rows, int count, int pitch) {
  codec.code = kCode;
  RowLoader<32, 8, 0, AlignedPiece> loader;
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    loader.Fetch(codec, rows[i]);
    loader.Store({Shared<uint16_t>(), pitch});
    __syncthreads();
  }
}

template __global__ void UnpackProbe<RowCodec::Code::kE4m3>(RowCodec, const std::byte* const*, int,
                                                            int);
template __global__ void UnpackProbe<RowCodec::Code::kE2m1>(RowCodec, const std::byte* const*, int,
                                                            int);
template __global__ void UnpackProbe<RowCodec::Code::kFineE2m1>(RowCodec, const std::byte* const*,
                                                                int, int);

}  // namespace ringlet::kernels::cuda
