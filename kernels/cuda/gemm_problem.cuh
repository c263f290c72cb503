#pragma once

#include <numbers>

#include "kernels/cuda/decoders.cuh"
#include "kernels/cuda/exchange.cuh"
#include "kernels/ops/gemm.h"
#include "kernels/ops/moe.h"
#include "kernels/ops/rules/fixed_sums.h"

namespace ringlet::kernels::cuda {

// Every GEMM operation, in one form. A row is one input vector for one job, and a job's rows are
// consecutive.
//
//   kind       a job is        a row is                  a job's matrices
//   kDense     a LinearJob     a token, for each job     one
//   kGrouped   a LinearGroup   a token, for each group   one
//   kUp        an expert       an assignment             gate, then up
//   kDown      an expert       an assignment             down
struct GemmProblem {
  enum class Kind { kDense, kGrouped, kUp, kDown };

  // Without rounding, an input is the sum of three 16-bit terms. Each is kept multiplied by this
  // more than the one before, so that F16 does not lose the small ones.
  static constexpr float kTermRatio = 256;

  constexpr int matrices() const { return kind == Kind::kUp ? 2 : 1; }
  constexpr int terms() const { return may_round ? 1 : 3; }
  // Whether the splits of a sum meet in scratch memory.
  constexpr bool has_partials() const { return splits > 1 && cell == 0; }
  constexpr bool of_experts() const { return kind == Kind::kUp || kind == Kind::kDown; }

  __device__ int JobOf(int row) const {
    return of_experts() ? routing.assignments[row].expert : row / static_cast<int>(x.rows);
  }

  // Within the pass. `job` may be one past the last.
  __device__ int FirstRowOf(int job) const {
    return Min(Max(of_experts() ? routing.offsets[job] : job * static_cast<int>(x.rows), first_row),
               first_row + rows);
  }

  __device__ const Weight& WeightOf(int job, int matrix) const {
    if (kind == Kind::kDense) return linears[job].weight;
    if (kind == Kind::kGrouped) return groups[job].weight;
    return kind == Kind::kDown ? experts[job].down
           : matrix == 0       ? experts[job].gate
                               : experts[job].up;
  }

  __device__ const TypedInput& InputsOf(int job) const {
    return kind == Kind::kDense ? linears[job].x : x;
  }

  // Its row of those.
  __device__ int InputRowOf(int job, int row) const {
    if (kind == Kind::kUp) return routing.assignments[row].row;
    return kind == Kind::kDown ? row : row - job * static_cast<int>(x.rows);
  }

  __device__ float InputOf(int job, int row, int64_t input) const {
    return ValueAt(InputsOf(job), InputRowOf(job, row),
                   input + (kind == Kind::kGrouped ? groups[job].first_input : 0));
  }

  __device__ void SetOutput(int job, int row, int64_t output, float value) const {
    if (of_experts())
      return SetValue(y, kind == Kind::kDown ? row - first_row : row, output, value);
    if (kind == Kind::kGrouped)
      return SetValue(y, row - job * x.rows, groups[job].first_output + output, value);
    linears[job].y.Row(row - job * x.rows)[output] = value;
  }

  // For kDense.
  __device__ float Biased(int job, int row, int output, float sum) const {
    const LinearJob& linear = linears[job];
    const int64_t outputs = linear.weight.rows;
    const int64_t bias_row = linear.bias.size > outputs ? (row - job * x.rows) * outputs : 0;
    return linear.scale * sum + (linear.bias.size > 0 ? linear.bias[bias_row + output] : 0);
  }

  // For kGrouped. The whole block calls it.
  __device__ void Carry(int job, int row) const {
    const LinearGroup& group = groups[job];
    for (int64_t i = Thread(); i < group.carried; i += Threads())
      SetOutput(job, row, group.weight.rows + i, InputOf(job, row, group.weight.cols + i));
  }

  // For kDown: adds the pass's weighted results to their token, and publishes that. GroupByExpert
  // has noted where each choice went.
  __device__ void Combine(Matrix<float> combined, int token, int output) const {
    const int each = static_cast<int>(routing.assignments.size) / static_cast<int>(combined.rows);
    float sum = first_row == 0 ? 0 : combined.Row(token)[output];
#pragma unroll 4
    for (int i = 0; i < each; ++i) {
      const Routing::Assignment note = routing.scratch[int64_t{token} * each + i];
      const int row = note.row - first_row;
      if (row < 0 || row >= rows || experts[note.expert].down.cols == 0) continue;
      sum += note.weight * __ldcg(reinterpret_cast<const float*>(y.data) + row * y.cols + output);
    }
    combined.Row(token)[output] = sum;
    if (publishing.sum) publishing.sum->Publish(token * combined.cols + output, sum);
  }

  // Gate and up share their staged inputs unless they want them in different forms.
  __device__ int StagedFor(int job, int matrix) const {
    if (matrix == 0) return 0;
    const Expert& expert = experts[job];
    return TakesRoundedInputs(expert.gate.kernel) && TakesRoundedInputs(expert.up.kernel) ? 0 : 1;
  }

  constexpr uint16_t* Staged(int matrix, int term, int row) const {
    return staged + (int64_t{matrix * terms() + term} * rows + row - first_row) * size_k;
  }

  // Adds a cell's dot product to the fixed-point sums.
  __device__ void AddCell(int row, int output, float dot) const {
    using Sum = unsigned long long;  // The type that atomicAdd takes.
    const bool selected = kind == Kind::kDown;
    const float term = selected ? routing.assignments[row].weight * dot : dot;
    auto* to = reinterpret_cast<Sum*>(sums.Row(selected ? routing.assignments[row].row : row));
    const bool fits = FitsFixed(term);
    atomicAdd(to + (fits ? output : sums.cols - 1), static_cast<Sum>(fits ? ToFixed(term) : 1));
  }

  __device__ float* Partial(int matrix, int split, int row) const {
    return partials + (int64_t{matrix * splits + split} * rows + row - first_row) * size_n;
  }

  // They wait here for up's results, since y may be too narrow for them.
  __device__ float* Gates(int row) const { return Partial(0, 0, row); }

  Kind kind = Kind::kDense;
  int jobs = 1;
  TypedInput x;   // For kDense, only its count of rows, which all jobs have.
  TypedOutput y;  // For kDown, only the rows of the pass.

  LinearJob linears[LinearJob::kMost];
  const LinearGroup* groups = nullptr;
  const Expert* experts = nullptr;
  Routing routing;
  Glu glu;

  // In exact mode, for kDense and kDown: each split is a cell of this many inputs, and goes to
  // `sums` in place of y.
  int cell = 0;
  Matrix<int64_t> sums;

  bool may_round = false;
  bool in_place = false;     // The inputs are already as the kernel wants them, and are not staged.
  bool leaves_exl3 = false;  // To LaunchTrellisTiles.
  Phase publishing;          // Of the output: for kDown, or for one job of kDense.
  int size_k = 0;            // No weight has more inputs. It is a multiple of kHadamardBlock...
  int size_n = 0;            // ...as is this, for the outputs.
  int splits = 1;            // Blocks that share each sum.

  // One pass takes as many rows as scratch memory has room for.
  int first_row = 0;
  int rows = 0;
  uint16_t* staged = nullptr;
  float* partials = nullptr;
  unsigned* counters = nullptr;
};

// Some rows of one job. There are none for a block that has nothing to do.
struct Piece {
  int job = 0;
  int first_row = 0;
  int rows = 0;
};

// The host does not know the routing, so it launches enough blocks for any.
constexpr int MostPieces(int rows, int jobs, int piece_rows) {
  return Min(rows, jobs + (rows - 1) / piece_rows);
}

// The whole warp calls it, and the next.
__device__ inline Piece PieceAmong(const GemmProblem& p, int first_job, int end_job, int index,
                                   int piece_rows) {
  // Starting each job's blocks here leaves room for those before it, and needs no running sum.
  const int first_row = p.FirstRowOf(first_job);
  const auto start = [&](int of) {
    return of - first_job + (p.FirstRowOf(of) - first_row) / piece_rows;
  };
  int job = first_job;
#pragma unroll 4
  for (int first = first_job + 1; first < end_job; first += kLanes) {
    const int of = first + Lane();
    job += __popc(__ballot_sync(kAllLanes, (start(Min(of, end_job)) <= index) & (of < end_job)));
  }
  const int first = p.FirstRowOf(job) + (index - start(job)) * piece_rows;
  return {job, first, Min(piece_rows, p.FirstRowOf(job + 1) - first)};
}

__device__ inline Piece FindPiece(const GemmProblem& p, int index, int piece_rows) {
  if (MostPieces(p.rows, p.jobs, piece_rows) < p.rows)
    return PieceAmong(p, 0, p.jobs, index, piece_rows);
  const int first = p.first_row + index;
  const int job = p.JobOf(first);
  if ((first - p.FirstRowOf(job)) % piece_rows != 0) return {};
  return {job, first, Min(piece_rows, p.FirstRowOf(job + 1) - first)};
}

// The orthonormal Hadamard transform of 128 values, of which values[j] is number Lane() + 32 * j.
__device__ inline void WarpHadamard(float (&values)[4]) {
  const float a = values[0] + values[1];
  const float b = values[0] - values[1];
  const float c = values[2] + values[3];
  const float d = values[2] - values[3];
  const float mixed[4] = {a + c, b + d, a - c, b - d};
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    float value = mixed[j];
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const float other = __shfl_xor_sync(kAllLanes, value, distance);
      value = (Lane() & distance) == 0 ? value + other : other - value;
    }
    values[j] = value * (std::numbers::sqrt2_v<float> / 16);
  }
}

// EXL3's F16 scales, by output and by input.
struct TrellisScales {
  __device__ explicit TrellisScales(Weight weight) {
    weight.kernel = WeightKernel::kExl3;  // So that the other layouts are not compiled in.
    const WeightLayout layout(weight);
    outputs = reinterpret_cast<const uint16_t*>(weight.data + layout.scales);
    inputs = reinterpret_cast<const uint16_t*>(weight.data + layout.extras);
  }

  const uint16_t* outputs;
  const uint16_t* inputs;
};

}  // namespace ringlet::kernels::cuda
