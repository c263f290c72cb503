// Every GEMM: stages inputs that need it, chooses a tile and launches gemm_kernel.cuh's kernel.
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/gemm_kernel.cuh"

namespace ringlet::kernels::cuda {
namespace {

using Kind = GemmProblem::Kind;

constexpr int kStageWarps = 4;

// Puts each row's inputs as the GEMM kernel wants them: gathered, padded with zeros, in 16-bit
// terms, in its decoder's order and, for EXL3, transformed. So that kernel has no ragged edge in
// its loop. Block (x, y, z) is a row, 128 inputs for each warp, and a matrix.
__global__ void StageKernel(const __grid_constant__ GemmProblem p) {
  const int row = p.first_row + static_cast<int>(blockIdx.x);
  const int job = p.JobOf(row);
  const auto matrix = static_cast<int>(blockIdx.z);
  const Weight& weight = p.WeightOf(job, matrix);
  if (p.kind == Kind::kGrouped && blockIdx.y == 0) {
    for (int64_t i = Thread(); i < p.groups[job].carried; i += Threads())
      p.SetOutput(job, row, weight.rows + i, p.InputOf(job, row, weight.cols + i));
  }
  const int first = (static_cast<int>(blockIdx.y) * kStageWarps + Warp()) *
                    static_cast<int>(quant::kHadamardBlock);
  if (first >= weight.cols || p.StagedFor(job, matrix) != matrix) return;

  const bool trellis = weight.kernel == WeightKernel::kExl3;
  float values[4];
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    const int input = first + Lane() + j * kLanes;
    values[j] = input < weight.cols ? p.InputOf(job, row, input) : 0;
  }
  if (trellis) {
    const uint16_t* scales = TrellisScales(weight).inputs + first;
#pragma unroll
    for (int j = 0; j < 4; ++j) values[j] *= WidenF16(scales[Lane() + j * kLanes]);
    WarpHadamard(values);
  }
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    float rest = __shfl_sync(kAllLanes, values[j], InputAt(weight.kernel, Lane()));
    for (int term = 0; term < p.terms(); ++term) {
      const auto bits = static_cast<uint16_t>(trellis ? PackF16(rest, 0) : PackBf16(rest, 0));
      p.Staged(matrix, term, row)[first + Lane() + j * kLanes] = bits;
      rest = (rest - (trellis ? WidenF16(bits) : FirstBf16(bits))) * GemmProblem::kTermRatio;
    }
  }
}

// Adds a pass's weighted results to their tokens. GroupByExpert has noted where each choice went.
__global__ void CombineKernel(const __grid_constant__ GemmProblem p, int experts_per_token,
                              Matrix<float> y) {
  const int64_t output = int64_t{blockIdx.y} * Threads() + Thread();
  if (output < y.cols) {
    float sum = p.first_row == 0 ? 0 : y.Row(blockIdx.x)[output];
    for (int i = 0; i < experts_per_token; ++i) {
      const Routing::Assignment note =
          p.routing.scratch[int64_t{blockIdx.x} * experts_per_token + i];
      const int row = note.row;
      if (row < p.first_row || row >= p.first_row + p.rows || p.experts[note.expert].down.cols == 0)
        continue;
      sum += note.weight * ValueAt(p.y, row - p.first_row, output);
    }
    y.Row(blockIdx.x)[output] = sum;
    if (p.publishing.sum) p.publishing.sum->Publish(blockIdx.x * y.cols + output, sum);
  }
  if (p.publishing.sum) p.publishing.sum->Conclude(gridDim.x * gridDim.y);
}

__global__ void WidenSumsKernel(Matrix<const int64_t> sums, Matrix<float> y) {
  const int64_t i = int64_t{blockIdx.y} * Threads() + Thread();
  if (i < y.cols) y.Row(blockIdx.x)[i] = FromFixed(sums.Row(blockIdx.x), y.cols, i);
}

__global__ void EmbedKernel(Weight table, Extent<Vocabulary> tokens, const TokenRow* rows,
                            Matrix<float> y) {
  const quant::WeightFormat& format = table.format;
  const WeightLayout layout(table);
  const int32_t token = rows[blockIdx.x].token;
  const auto row = static_cast<int>(token - tokens.begin);
  for (int i = Thread(); i < y.cols; i += Threads()) {
    float& value = y.Row(blockIdx.x)[i];
    if (!tokens.contains(token)) {
      value = 0;
      continue;
    }
    if (table.kernel == WeightKernel::kGeneral) {
      quant::WithFormat(format.encoding, [&]<class Format>(Format) {
        if constexpr (quant::Elementwise<Format>)
          value = Format::At(GeneralMatrixOf(table), row, i);
      });
      continue;
    }
    const std::byte* group = table.data + layout.GroupAt(row / kPanelRows, i / kGroupInputs);
    const int64_t at = row % kPanelRows * kGroupInputs + i % kGroupInputs;
    if (table.kernel == WeightKernel::kPlain) {
      value = LoadPlain(format.dtype, group, at);
    } else {
      const std::byte* scales =
          table.data + layout.scales + int64_t{row / format.block_rows} * layout.scale_pitch;
      value = FromE4m3(static_cast<uint32_t>(group[at])) *
              reinterpret_cast<const float*>(scales)[i / format.block_cols];
    }
  }
}

struct Tile {
  int octets;
  void (*kernel)(GemmProblem);
  int64_t wanted_blocks;  // To fill a large GPU. With more, sums are not split.
};

// By the rows that a job has on average. Some experts have more.
Tile TileFor(int64_t rows, const GemmProblem& p) {
  const int64_t each = DivideUp(rows, std::min<int64_t>(rows, p.jobs));
  if (each <= (p.of_experts() && p.jobs > 1 ? 4 : 8)) return {1, GemmKernel<1>, 768};
  if (each <= 32) return {4, GemmKernel<4>, 512};
  return {16, GemmKernel<16>, 256};
}

struct Extents {
  int64_t rows;
  int64_t most_inputs;
  int64_t most_outputs;
};

static_assert(kTypedColumns == kGroupInputs);

bool CanReadInPlace(const GemmProblem& p) {
  const auto fits = [](TypedInput x) {
    return x.dtype == DType::kBf16 && x.cols % kTypedColumns == 0 &&
           reinterpret_cast<uintptr_t>(x.data) % 16 == 0;
  };
  if (p.kind != Kind::kDense) return fits(p.x);
  return std::all_of(p.linears, p.linears + p.jobs, [&](const LinearJob& job) {
    return fits(job.x) && job.x.cols == job.weight.cols && TakesRoundedInputs(job.weight.kernel);
  });
}

// Unless `sum` is null, the output is published for it too.
void RunGemm(CudaBackend& gpu, GemmProblem p, const Extents& extents,
             const OpenSum* sum = nullptr) {
  if (extents.rows == 0 || extents.most_outputs == 0) return;
  Stream& stream = gpu.stream();
  const Scratch& scratch = gpu.scratch();
  const Matrix<float> output = p.kind == Kind::kDense ? p.linears[0].y : p.y.As<float>();
  p.may_round = gpu.may_round();
  p.in_place = p.may_round && CanReadInPlace(p);
  const Tile tile = TileFor(extents.rows, p);
  p.size_k = static_cast<int>(RoundUp(extents.most_inputs, quant::kHadamardBlock));
  p.size_n = static_cast<int>(RoundUp(extents.most_outputs, kTileOutputs));
  const int tiles = p.size_n / kTileOutputs;
  const auto pieces = [&](int64_t rows) {
    return MostPieces(static_cast<int>(rows), p.jobs, 8 * tile.octets);
  };
  const bool combines = p.kind == Kind::kDown && p.cell == 0;
  const int64_t staged_bytes = p.in_place ? 0 : int64_t{2} * p.matrices() * p.terms() * p.size_k;
  const int64_t unsplit_bytes = staged_bytes + (combines ? 4 * output.cols : 0);
  const int64_t split_bytes = int64_t{4} * p.matrices() * p.size_n;
  // Each split has enough groups to fill the pipeline, and room for a row's partial sums.
  p.splits = SplitsFor(int64_t{pieces(extents.rows)} * tiles, tile.wanted_blocks,
                       std::min<int64_t>({scratch.may_split ? 32 : 1, p.size_k / 256,
                                          (scratch.bytes - unsplit_bytes) / split_bytes}));
  if (p.cell > 0) p.splits = static_cast<int>(DivideUp(extents.most_inputs, p.cell));
  RINGLET_CHECK(tile.wanted_blocks <= Scratch::kCounters);

  const int64_t gate_bytes = p.kind == Kind::kUp ? int64_t{4} * p.size_n : 0;
  const int64_t partial_bytes = p.has_partials() ? p.splits * split_bytes : gate_bytes;
  const int64_t row_bytes = unsplit_bytes + partial_bytes;
  const int64_t most_rows = row_bytes == 0 ? extents.rows : scratch.bytes / row_bytes;
  RINGLET_CHECK(most_rows > 0);
  p.counters = scratch.counters;
  const bool in_one_pass = most_rows >= extents.rows;
  if (sum != nullptr && in_one_pass) p.publishing = Phase::Publishing(gpu, *sum);
  for (; p.first_row < extents.rows; p.first_row += p.rows) {
    p.rows = static_cast<int>(std::min(most_rows, extents.rows - p.first_row));
    p.staged = reinterpret_cast<uint16_t*>(scratch.data);
    p.partials = reinterpret_cast<float*>(scratch.data + p.rows * staged_bytes);
    if (combines) p.y = Matrix<float>{p.partials + p.rows * partial_bytes / 4, p.rows, output.cols};
    if (!p.in_place) {
      Launch(stream, StageKernel,
             {p.rows, std::max<int64_t>(1, DivideUp(p.size_k, kStageWarps * quant::kHadamardBlock)),
              p.matrices(), kStageWarps * kLanes},
             p);
    }
    Launch(stream, tile.kernel,
           {pieces(p.rows), tiles, p.splits, kGemmWarps * kLanes, GemmSharedBytes(tile.octets)}, p);
    if (!combines) continue;
    Launch(stream, CombineKernel,
           {.x = output.rows, .y = DivideUp(output.cols, 128), .threads = 128}, p,
           static_cast<int>(extents.rows / output.rows), output);
  }
  if (sum != nullptr && !in_one_pass)
    gpu.RunExchange(sum->publishing, sum->arena, *sum->movement, output.data);
}

void Embed(CudaBackend& gpu, const Weight& table, Extent<Vocabulary> tokens,
           DeviceSpan<const TokenRow> rows, Matrix<float> y) {
  RINGLET_CHECK(CanEmbed(table.kernel));
  Launch(gpu.stream(), EmbedKernel, {.x = y.rows, .threads = ThreadsFor(y.cols)}, table, tokens,
         rows.data, y);
}

// The jobs have equally many rows.
void RunLinears(CudaBackend& gpu, std::span<const LinearJob> jobs, const OpenSum* sum = nullptr) {
  GemmProblem p{.jobs = 0};
  Extents extents{};
  for (const LinearJob& job : jobs) {
    if (job.y.cols == 0) continue;
    p.linears[p.jobs++] = job;
    p.x.rows = job.y.rows;
    extents = {extents.rows + job.y.rows, std::max(extents.most_inputs, job.weight.cols),
               std::max(extents.most_outputs, job.weight.rows)};
  }
  RunGemm(gpu, p, extents, sum);
}

void Linear(CudaBackend& gpu, TypedInput x, const Weight& weight, DeviceSpan<const float> bias,
            float scale, Matrix<float> y) {
  RunLinears(gpu, {{{x, weight, bias, scale, y}}});
}

void LinearAndPublish(CudaBackend& gpu, TypedInput x, const Weight& weight, Matrix<float> y,
                      const OpenSum& sum) {
  RunLinears(gpu, {{{x, weight, {}, 1, y}}}, &sum);
}

// One launch for all pays only while a launch costs more than the blocks that narrow jobs waste.
void Linears(CudaBackend& gpu, std::span<const LinearJob> jobs) {
  constexpr int64_t kMostPackedRows = 256;
  RINGLET_CHECK(jobs.size() <= LinearJob::kMost);
  const auto packs = [&](const LinearJob& job) {
    return job.y.cols == 0 || (job.y.rows == jobs.front().y.rows && job.y.rows <= kMostPackedRows);
  };
  if (std::ranges::all_of(jobs, packs)) return RunLinears(gpu, jobs);
  for (const LinearJob& job : jobs) RunLinears(gpu, {&job, 1});
}

void GroupedLinear(CudaBackend& gpu, TypedInput x, const LinearGroups& table, TypedOutput y) {
  RunGemm(gpu,
          {.kind = Kind::kGrouped,
           .jobs = static_cast<int>(table.blocks.size),
           .x = x.Top(y.rows),
           .y = y,
           .groups = table.blocks.data},
          {table.blocks.size * y.rows, table.most_inputs, table.most_outputs});
}

void ExpertsUp(CudaBackend& gpu, TypedInput x, const Routing& routing,
               DeviceSpan<const Expert> experts, float limit, TypedOutput hidden) {
  RunGemm(gpu,
          {.kind = Kind::kUp,
           .jobs = static_cast<int>(experts.size),
           .x = x,
           .y = hidden,
           .experts = experts.data,
           .routing = routing,
           .limit = limit},
          {routing.assignments.size, x.cols, hidden.cols});
}

void RunDown(CudaBackend& gpu, TypedInput hidden, const Routing& routing,
             DeviceSpan<const Expert> experts, Matrix<float> y, const OpenSum* sum) {
  RunGemm(gpu,
          {.kind = Kind::kDown,
           .jobs = static_cast<int>(experts.size),
           .x = hidden,
           .y = y,
           .experts = experts.data,
           .routing = routing},
          {routing.assignments.size, hidden.cols, y.cols}, sum);
}

void ExpertsDown(CudaBackend& gpu, TypedInput hidden, const Routing& routing,
                 DeviceSpan<const Expert> experts, Matrix<float> y) {
  RunDown(gpu, hidden, routing, experts, y, nullptr);
}

void ExpertsDownAndPublish(CudaBackend& gpu, TypedInput hidden, const Routing& routing,
                           DeviceSpan<const Expert> experts, Matrix<float> y, const OpenSum& sum) {
  RunDown(gpu, hidden, routing, experts, y, &sum);
}

void LinearCells(CudaBackend& gpu, TypedInput x, const Weight& weight, int64_t cell,
                 Matrix<int64_t> sums) {
  gpu.Zero(sums.Flat());
  RunGemm(gpu,
          {.x = x.Top(sums.rows),
           .linears = {{x, weight}},
           .cell = static_cast<int>(cell),
           .sums = sums},
          {sums.rows, weight.cols, weight.rows});
}

void ExpertsDownCells(CudaBackend& gpu, TypedInput hidden, const Routing& routing,
                      DeviceSpan<const Expert> experts, Matrix<int64_t> sums) {
  gpu.Zero(sums.Flat());
  RunGemm(gpu,
          {.kind = Kind::kDown,
           .jobs = static_cast<int>(experts.size),
           .x = hidden,
           .experts = experts.data,
           .routing = routing,
           .cell = kExpertCell,
           .sums = sums},
          {routing.assignments.size, hidden.cols, sums.cols - 1});
}

void WidenSums(CudaBackend& gpu, Matrix<const int64_t> sums, Matrix<float> y) {
  Launch(gpu.stream(), WidenSumsKernel, {.x = y.rows, .y = DivideUp(y.cols, 128), .threads = 128},
         sums, y);
}

}  // namespace

void BindGemm(CudaBackend& gpu) {
  gpu.Embed.Bind(Embed, gpu);
  gpu.Linear.Bind(Linear, gpu);
  gpu.Linears.Bind(Linears, gpu);
  gpu.LinearAndPublish.Bind(LinearAndPublish, gpu);
  gpu.ExpertsDownAndPublish.Bind(ExpertsDownAndPublish, gpu);
  gpu.GroupedLinear.Bind(GroupedLinear, gpu);
  gpu.ExpertsUp.Bind(ExpertsUp, gpu);
  gpu.ExpertsDown.Bind(ExpertsDown, gpu);
  gpu.LinearCells.Bind(LinearCells, gpu);
  gpu.ExpertsDownCells.Bind(ExpertsDownCells, gpu);
  gpu.WidenSums.Bind(WidenSums, gpu);
}

}  // namespace ringlet::kernels::cuda
