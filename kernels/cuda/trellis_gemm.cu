// The prefill GEMM for EXL3. Each matrix transforms its inputs in its own way, and 128 outputs at a
// time. So gate and up are two sweeps, between the general kernel's staging and its finish.
#include "kernels/cuda/gemm_kernel.cuh"
#include "kernels/cuda/prefill_tile.cuh"

namespace ringlet::kernels::cuda {
namespace {

struct F16Math {
  static constexpr bool kScaled = false;

  __device__ static void Multiply(float (&sums)[4], const Operands& weights, uint4 inputs, int part,
                                  uint32_t /*scales*/, int /*byte*/) {
    MmaF16(sums, weights.pairs[part], part == 0 ? inputs.x : inputs.z,
           part == 0 ? inputs.y : inputs.w);
  }
};

// As in panel_readers.cuh, but only from shared memory. Take does all the work.
class TrellisReader {
 public:
  using Math = F16Math;
  using Raw = Operands;
  static constexpr int kGroupBytes = TrellisDecoder::kMaxGroupBytes;  // At most.
  static constexpr bool kRescales = false;
  __device__ static float residue() { return 1; }

  __device__ TrellisReader(const Weight& weight, const WeightLayout& layout, int panel)
      : decoder_({weight, layout, panel}),
        start_(weight.data + layout.GroupAt(panel, 0)),
        group_bytes_(layout.group_bytes) {}

  __device__ const std::byte* Group(int group) const { return start_ + group * group_bytes_; }
  __device__ int group_bytes() const { return group_bytes_; }
  __device__ static uint32_t SideOf(int) { return 0; }
  __device__ Raw Take(GroupBytes<false> bytes, uint32_t) const {
    Operands parts[1];
    decoder_.Decode(bytes.start, 0, parts);
    return parts[0];
  }
  __device__ static float Settle(Raw (&)[1], int) { return 1; }
  __device__ static Operands Unpack(const Raw& raw) { return raw; }

 private:
  TrellisDecoder decoder_;
  const std::byte* start_;
  int group_bytes_;
};

static_assert(kRoundOutputs == kTileOutputs);

__device__ void FinishRound(const GemmProblem& p, const Piece& piece, int matrix, int tile,
                            const PanelSums& all) {
  if (tile * kRoundOutputs >= p.WeightOf(piece.job, matrix).rows) return;
  ShareSums(all);
#pragma unroll 1
  for (int i = Warp(); i < piece.rows; i += kPrefillWarps) {
    float sums[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) sums[j] = Shared<float>()[i * kRoundPitch + Lane() + j * kLanes];
    Finish(p, matrix, piece.first_row + i, tile, sums);
  }
}

__global__ void __maxnreg__(kPrefillRegisters)
    TrellisGemmKernel(const __grid_constant__ GemmProblem p, TableFormats::Range jobs, int matrix,
                      const __grid_constant__ PackedRows x) {
  FollowPreviousKernel();
  const Piece piece = PieceAmong(p, jobs.first, jobs.end, PieceOfBlock(), kPrefillRows);
  if (piece.rows <= 0) return;
  const Weight& weight = p.WeightOf(piece.job, matrix);
  const int tile = 2 * static_cast<int>(blockIdx.y);
  if (weight.kernel != WeightKernel::kExl3 || tile * kRoundOutputs >= weight.rows) return;
  const WeightLayout layout = LayoutAs(WeightKernel::kExl3, weight);
  const StageRing<TrellisReader> ring(x, piece.rows, layout.groups, [&](int row) {
    return int64_t{piece.first_row - p.first_row + row} * x.pitch;
  });
  // Its outputs are padded to a whole round, all of which the transform needs.
  const int panel = tile * kPrefillWarps + Warp();
  TrellisReader readers[] = {{weight, layout, panel},
                             {weight, layout, Min(panel + kPrefillWarps, layout.panels - 1)}};
  PanelSums sums[2] = {};
  MultiplyPanels(readers, ring, layout.groups, piece.rows, sums);
  FinishRound(p, piece, matrix, tile, sums[0]);
  FinishRound(p, piece, matrix, tile + 1, sums[1]);
}

}  // namespace

void LaunchTrellisTiles(Stream& stream, const GemmProblem& p, TableFormats::Range jobs) {
  const Grid grid =
      GridOfTiles(p, jobs.end - jobs.first + (p.rows - 1) / kPrefillRows,
                  DivideUp(p.size_n, 2 * kRoundOutputs), StageRing<TrellisReader>::kSharedBytes);
  for (int matrix = 0; matrix < p.matrices(); ++matrix) {
    const auto* staged = reinterpret_cast<const std::byte*>(p.Staged(matrix, 0, p.first_row));
    Launch(stream, TrellisGemmKernel, grid, p, jobs, matrix, {staged, nullptr, 2 * p.size_k});
  }
}

}  // namespace ringlet::kernels::cuda
