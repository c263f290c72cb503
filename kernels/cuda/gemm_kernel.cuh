#pragma once

#include "kernels/cuda/gemm_problem.cuh"
#include "kernels/ops/rules/activations.h"

// The general GEMM kernel. A block multiplies 128 outputs by kOctets * 8 rows on the tensor cores,
// with the weights as the 16-row operand, so a single token wastes no weight traffic and unpacks
// each weight once. Packed weights and 16-bit inputs flow through a ring of stages in shared
// memory, 16 bytes at a time.
namespace ringlet::kernels::cuda {

inline constexpr int kTileOutputs = quant::kHadamardBlock;
inline constexpr int kGemmWarps = 4;
inline constexpr int kWarpPanels = kTileOutputs / kPanelRows / kGemmWarps;
inline constexpr int kSumPitch = kTileOutputs + 4;  // Spreads a warp's stores over the banks.

// Small tiles leave room for several blocks on a multiprocessor, and so for more loads in flight.
constexpr int GemmSharedBytes(int octets) {
  return (octets == 1 ? 36 : octets <= 4 ? 48 : 80) * kKiB;
}

template <int kOctets>
using TileSums = float[kWarpPanels][kOctets][4];

// A piece's rows of 16-bit inputs, in as few registers as the main loop can spare.
class PieceInputs {
 public:
  __device__ PieceInputs(const GemmProblem& p, const Piece& piece, int matrix, int term) {
    if (!p.in_place) {
      first_ = p.Staged(p.StagedFor(piece.job, matrix), term, piece.first_row);
    } else if (Gathers(p)) {
      first_ = &p.routing.assignments[piece.first_row];
    } else {
      first_ = p.InputsOf(piece.job).Row(p.InputRowOf(piece.job, piece.first_row));
    }
  }

  // `groups` is the weight's.
  __device__ const uint16_t* Row(const GemmProblem& p, int row, int groups) const {
    const int64_t pitch = !p.in_place      ? p.size_k
                          : p.of_experts() ? static_cast<int>(p.x.cols)
                                           : groups * kGroupInputs;
    if (Gathers(p)) row = static_cast<const Routing::Assignment*>(first_)[row].row;
    return static_cast<const uint16_t*>(Gathers(p) ? p.x.data : first_) + row * pitch;
  }

 private:
  __device__ static bool Gathers(const GemmProblem& p) {
    return p.in_place && p.kind == GemmProblem::Kind::kUp;
  }

  const void* first_;  // Row, or assignment if those say where the rows are.
};

// Adds the sums of this block's split of the inputs, for one term of them.
template <int kOctets, class Decoder>
__device__ void Accumulate(const GemmProblem& p, const Weight& weight, const PieceInputs& x,
                           int rows, TileSums<kOctets>& sums) {
  // A stage is [panel][group] weights, and then [group][row][32] inputs.
  constexpr int kGroups = Min(Max(1088 / Decoder::kMaxGroupBytes, 1), kOctets > 4 ? 2 : 4);
  constexpr int kPanelBytes = kGroups * Decoder::kMaxGroupBytes;
  constexpr int kInputsAt = kGemmWarps * kWarpPanels * kPanelBytes;
  constexpr int kInputGroupBytes = kOctets * 8 * kGroupInputs * 2;
  constexpr int kStageBytes = kInputsAt + kGroups * kInputGroupBytes;
  constexpr int kStages = GemmSharedBytes(kOctets) / kStageBytes;
  static_assert(kStages >= 2 && kWarpPanels == 2);

  const WeightLayout layout(weight);
  const int share = p.cell > 0 ? p.cell / kGroupInputs : (layout.groups + p.splits - 1) / p.splits;
  const int begin = static_cast<int>(blockIdx.z) * share;
  const int end = Min(layout.groups, begin + share);
  const int first_panel = (static_cast<int>(blockIdx.y) * kGemmWarps + Warp()) * kWarpPanels;
  // A warp whose second panel is past the end takes the first twice, and its sums are dropped.
  const int panels[] = {Min(first_panel, layout.panels - 1),
                        Min(first_panel + 1, layout.panels - 1)};
  const bool has_panels = first_panel < layout.panels;
  const auto stage_of = [&](int chunk) {
    return Shared<std::byte>() + chunk % kStages * kStageBytes;
  };

  const auto fetch = [&](int chunk) {
    const int first = begin + chunk * kGroups;
    const int groups = Min(end - first, kGroups);
    std::byte* stage = stage_of(chunk);
#pragma unroll
    for (int i = 0; i < kWarpPanels; ++i) {
#pragma unroll 1
      for (int at = 16 * Lane(); has_panels && at < groups * layout.group_bytes;
           at += 16 * kLanes) {
        CopyAsync(stage + (Warp() * kWarpPanels + i) * kPanelBytes + at,
                  weight.data + layout.GroupAt(panels[i], first) + at);
      }
    }
#pragma unroll 1
    for (int i = Thread(); i < rows * kGroups * 4; i += kGemmWarps * kLanes) {
      const int row = i / (kGroups * 4);
      const int group = i / 4 % kGroups;
      if (group >= groups) continue;
      CopyAsync(stage + kInputsAt + group * kInputGroupBytes + (row * 4 + i % 4) * 16,
                x.Row(p, row, layout.groups) + (first + group) * kGroupInputs + i % 4 * 8);
    }
    CommitCopies();
  };

#pragma unroll 1
  for (int chunk = 0; chunk < kStages - 1; ++chunk) fetch(chunk);
  Decoder decoders[] = {Decoder({weight, layout, panels[0]}), Decoder({weight, layout, panels[1]})};
#pragma unroll 1
  for (int chunk = 0; begin + chunk * kGroups < end; ++chunk) {
    AwaitCopies<kStages - 2>();
    __syncthreads();  // This stage has come for all, and all have finished with the one before.
    fetch(chunk + kStages - 1);
    std::byte* stage = stage_of(chunk);
    if constexpr (std::is_same_v<Decoder, ExactDecoder>) {
      // Nothing was fetched for a general matrix. A lane reads only what it writes here.
      static_assert(kGroups == 1);
#pragma unroll 1
      for (int i = 0; weight.kernel == WeightKernel::kGeneral && i < kWarpPanels; ++i) {
        DecodeGeneralGroup(
            GeneralMatrixOf(weight), first_panel + i, begin + chunk,
            reinterpret_cast<float*>(stage + (Warp() * kWarpPanels + i) * kPanelBytes));
      }
    }
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int index = begin + chunk * kGroups + group;
      if (!has_panels || index >= end) break;
      Operands operands[kWarpPanels][Decoder::kParts];
#pragma unroll
      for (int i = 0; i < kWarpPanels; ++i) {
        decoders[i].Decode(
            stage + (Warp() * kWarpPanels + i) * kPanelBytes + group * layout.group_bytes, index,
            operands[i]);
      }
#pragma unroll
      for (int octet = 0; octet < kOctets; ++octet) {
        if (octet * 8 >= rows) break;
        // Past the last row these are stale, and spoil only their own columns.
        const uint4 inputs = reinterpret_cast<const uint4*>(
            stage + kInputsAt + group * kInputGroupBytes)[octet * kLanes + Lane()];
#pragma unroll
        for (int step = 0; step < 2 * Decoder::kParts * kWarpPanels; ++step) {
          const int i = step % kWarpPanels;
          const int half = step / kWarpPanels % 2;
          const uint32_t(&weights)[4] = operands[i][step / kWarpPanels / 2].pairs[half];
          const uint32_t b0 = half == 0 ? inputs.x : inputs.z;
          const uint32_t b1 = half == 0 ? inputs.y : inputs.w;
          Decoder::kF16 ? MmaF16(sums[i][octet], weights, b0, b1)
                        : MmaBf16(sums[i][octet], weights, b0, b1);
        }
      }
    }
  }
  __syncthreads();  // Shared memory is free again: the batches that are still open are empty.
}

// Leaves this block's sums in shared memory, as [row][kSumPitch].
template <int kOctets, class Decoder>
__device__ void MultiplyTile(const GemmProblem& p, const Piece& piece, int matrix) {
  static_assert(kOctets * 8 * kSumPitch * sizeof(float) <= GemmSharedBytes(kOctets));
  const Weight& weight = p.WeightOf(piece.job, matrix);
  TileSums<kOctets> sums = {};
  const auto for_sums = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < kWarpPanels * kOctets * 4; ++i) {
      const int panel = i / (kOctets * 4);
      const int octet = i / 4 % kOctets;
      visit(sums[panel][octet][i % 4], octet * 8 + Lane() % 4 * 2 + i % 2,
            (Warp() * kWarpPanels + panel) * 16 + i % 4 / 2 * 8 + Lane() / 4);
    }
  };
#pragma unroll 1
  for (int term = p.terms() - 1; term >= 0; --term) {
    Accumulate<kOctets, Decoder>(p, weight, PieceInputs(p, piece, matrix, term), piece.rows, sums);
    if (term > 0) for_sums([](float& sum, int, int) { sum *= 1 / GemmProblem::kTermRatio; });
  }
  for_sums([](float sum, int row, int output) { Shared<float>()[row * kSumPitch + output] = sum; });
  __syncthreads();
}

// A warp takes one row's sums to the output. sums[j] is that of the tile's output Lane() + 32 * j.
__device__ inline void Finish(const GemmProblem& p, int matrix, int row, int tile,
                              float (&sums)[4]) {
  const int job = p.JobOf(row);  // Found anew, which spares the main loop a register.
  const Weight& weight = p.WeightOf(job, matrix);
  if (weight.kernel == WeightKernel::kExl3) {  // Its outputs are padded to a whole tile.
    WarpHadamard(sums);
    const uint16_t* scales = TrellisScales(weight).outputs + tile * kTileOutputs;
#pragma unroll
    for (int j = 0; j < 4; ++j) sums[j] *= WidenF16(scales[Lane() + j * kLanes]);
  }
  if (weight.kernel == WeightKernel::kNvfp4 && weight.cols > 0) {
#pragma unroll
    for (float& sum : sums) sum *= GlobalScaleOf(weight);
  }
  // Unrolled, it spills registers. So would an index into `sums`.
#pragma unroll 1
  for (int j = 0; j < 4; ++j) {
    const int output = tile * kTileOutputs + Lane() + j * kLanes;
    if (output >= weight.rows) {
      // ExpertsDown may read the last group in place.
      if (p.kind == GemmProblem::Kind::kUp && output - Lane() < weight.rows && output < p.y.cols)
        SetValue(p.y, row, output, 0);
      break;
    }
    float value = j < 2 ? (j == 0 ? sums[0] : sums[1]) : (j == 2 ? sums[2] : sums[3]);
    if (p.cell > 0) {
      p.AddCell(row, output, value);
      continue;
    }
    if (p.kind == GemmProblem::Kind::kDense) {
      value = p.Biased(job, row, output, value);
    } else if (p.kind == GemmProblem::Kind::kUp && matrix == 0) {
      p.Gates(row)[output] = GateFactor(p.glu, value);
      continue;
    } else if (p.kind == GemmProblem::Kind::kUp) {  // This thread wrote the gate there.
      value = p.Gates(row)[output] * UpFactor(p.glu, value);
    }
    p.SetOutput(job, row, output, value);
  }
}

__device__ inline void FinishSplits(const GemmProblem& p, const Piece& piece) {
  const int first_output = static_cast<int>(blockIdx.y) * kTileOutputs;
#pragma unroll 1
  for (int row = piece.first_row + Warp(); row < piece.first_row + piece.rows; row += kGemmWarps) {
#pragma unroll 1
    for (int matrix = 0; matrix < p.matrices(); ++matrix) {
      float sums[4] = {};
      for (int split = 0; split < p.splits; ++split) {
#pragma unroll
        for (int j = 0; j < 4; ++j)
          sums[j] += __ldcg(p.Partial(matrix, split, row) + first_output + Lane() + j * kLanes);
      }
      Finish(p, matrix, row, static_cast<int>(blockIdx.y), sums);
    }
  }
}

// The block that has finished a tile of a dense output publishes it.
__device__ inline void PublishTile(const GemmProblem& p, const Piece& piece, int piece_rows) {
  if (!p.publishing.sum || p.kind != GemmProblem::Kind::kDense) return;
  const Matrix<float> y = p.linears[0].y;
  __syncthreads();
#pragma unroll 1
  for (int i = Thread(); i < piece.rows * kTileOutputs; i += Threads()) {
    const int64_t output = int64_t{blockIdx.y} * kTileOutputs + i % kTileOutputs;
    const int64_t at = (piece.first_row + i / kTileOutputs) * y.cols + output;
    if (output < y.cols) p.publishing.sum->Publish(at, y.data[at]);
  }
  p.publishing.sum->Conclude((p.rows + piece_rows - 1) / piece_rows * gridDim.y);
}

// Block (x, y, z) is a piece, a tile of outputs and a split of the inputs. The last of a tile's
// splits to finish adds them, in their order, so the bits do not depend on which that is.
template <int kOctets>
__global__ void __launch_bounds__(kGemmWarps* kLanes, kOctets == 1   ? 3
                                                      : kOctets <= 4 ? 2
                                                                     : 1)
    GemmKernel(const __grid_constant__ GemmProblem p) {
  FollowPreviousKernel();
  const Piece piece = FindPiece(p, static_cast<int>(blockIdx.x), kOctets * 8);
  const int first_output = static_cast<int>(blockIdx.y) * kTileOutputs;
  if (piece.rows <= 0 || first_output >= p.WeightOf(piece.job, 0).rows) return;
  if (p.leaves_exl3 && p.WeightOf(piece.job, 0).kernel == WeightKernel::kExl3) return;
  if (p.cell > 0 && static_cast<int>(blockIdx.z) * p.cell >= p.WeightOf(piece.job, 0).cols) return;

#pragma unroll 1
  for (int matrix = 0; matrix < p.matrices(); ++matrix) {
    WithDecoder(p.WeightOf(piece.job, matrix), p.may_round,
                [&]<class Decoder>(std::type_identity<Decoder>) {
                  MultiplyTile<kOctets, Decoder>(p, piece, matrix);
                });
#pragma unroll 1
    for (int i = Warp(); i < piece.rows; i += kGemmWarps) {
      const int row = piece.first_row + i;
      float sums[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        sums[j] = Shared<float>()[i * kSumPitch + Lane() + j * kLanes];
        if (p.has_partials())
          p.Partial(matrix, static_cast<int>(blockIdx.z), row)[first_output + Lane() + j * kLanes] =
              sums[j];
      }
      if (!p.has_partials()) Finish(p, matrix, row, static_cast<int>(blockIdx.y), sums);
    }
    __syncthreads();
  }
  if (p.has_partials()) {
    if (!LastToArrive(&p.counters[blockIdx.y * gridDim.x + blockIdx.x], p.splits)) return;
    FinishSplits(p, piece);
  }
  PublishTile(p, piece, kOctets * 8);
}

}  // namespace ringlet::kernels::cuda
