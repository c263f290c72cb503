// A dense GEMM by cuBLASLt, which cannot read panels. So the weights are first unpacked to BF16 in
// scratch memory, a band at a time, which costs little beside a prompt's arithmetic.
#include "kernels/cuda/panel_readers.cuh"
#include "kernels/cuda/tuned_gemm.cuh"

namespace ringlet::kernels::cuda {
namespace {

constexpr int kUnpackWarps = 8;

// A block for each panel of `band`, which starts at `first_panel`.
template <class Reader>
__global__ void UnpackPanelsKernel(Weight weight, int first_panel, TypedOutput band) {
  FollowPreviousKernel();
  Reader reader(weight, first_panel + static_cast<int>(blockIdx.x));
  for (int group = Warp(); group < Reader::GroupsOf(weight); group += kUnpackWarps) {
    typename Reader::Raw raw[] = {LoadGroup(reader, group)};
    reader.Settle(raw, group);
    const auto [parts] = Reader::Unpack(raw[0]);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      Eight values =
          Eight::FromBf16({parts[0][row], parts[0][row + 2], parts[1][row], parts[1][row + 2]});
#pragma unroll
      for (float& value : values.of) value *= reader.residue();
      std::byte* to = band.Row(blockIdx.x * kPanelRows + row * 8 + Lane() / 4);
      reinterpret_cast<uint4*>(to)[group * 4 + Lane() % 4] = values.ToBf16();
    }
  }
}

}  // namespace

bool RunCublasGemm(CudaBackend& gpu, const LinearJob& job) {
  const Weight& weight = job.weight;
  const int64_t rows = job.y.rows;
  // With no algorithm named, it may take one that needs aligned matrices.
  const bool aligned =
      weight.rows % kPanelRows == 0 &&
      (reinterpret_cast<uintptr_t>(job.y.data) | reinterpret_cast<uintptr_t>(job.x.data)) % 256 ==
          0;
  if (rows < kLeastCublasRows || job.bias.size > 0 || weight.cols == 0 || !aligned ||
      gpu.stream().capturing())
    return false;
  const Scratch& scratch = gpu.scratch();
  const int64_t cols = RoundUp(weight.cols, kGroupInputs);
  const int64_t workspace_bytes = scratch.bytes / 8 / 256 * 256;
  const int64_t input_bytes = IsReadInPlace(job.x, weight.cols) ? 0 : RoundUp(2 * rows * cols, 256);
  const int64_t band = (scratch.bytes - workspace_bytes - input_bytes) / (2 * cols) / 128 * 128;
  if (band <= 0) return false;

  const TypedInput x =
      StageAsBf16(gpu.stream(), job.x.Top(rows), weight.cols, scratch.data + workspace_bytes);
  for (int64_t first = 0; first < weight.rows; first += band) {
    const TypedOutput unpacked{DType::kBf16, scratch.data + workspace_bytes + input_bytes,
                               std::min(band, weight.rows - first), cols};
    WithReader<Bf16Math>(TunedFormatOf(weight), [&]<class Reader>(std::type_identity<Reader>) {
      Launch(gpu.stream(), UnpackPanelsKernel<Reader>,
             {.x = unpacked.rows / kPanelRows, .threads = kUnpackWarps * kLanes}, weight,
             static_cast<int>(first / kPanelRows), unpacked);
    });
    gpu.cublas().Multiply(x, unpacked, job.scale, job.y.data + first, job.y.cols,
                          {scratch.data, static_cast<size_t>(workspace_bytes)},
                          gpu.stream().Lend());
    gpu.stream().Enqueued(cudaSuccess, "run cuBLASLt");
  }
  return true;
}

}  // namespace ringlet::kernels::cuda
