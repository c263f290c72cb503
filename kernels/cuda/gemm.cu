// Every GEMM: offers it to the chosen candidate, or else runs gemm_kernel.cuh's general kernel.
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/gemm_kernel.cuh"
#include "kernels/cuda/tuned_gemm.cuh"

namespace ringlet::kernels::cuda {
namespace {

using Kind = GemmProblem::Kind;

constexpr int kStageWarps = 4;

// Puts each row's inputs as the GEMM kernel wants them: gathered, padded with zeros, in 16-bit
// terms, in its decoder's order and, for EXL3, transformed. So that kernel has no ragged edge in
// its loop. Block (x, y, z) is a row, 128 inputs for each warp, and a matrix.
__global__ void StageKernel(const __grid_constant__ GemmProblem p) {
  FollowPreviousKernel();
  const int row = p.first_row + static_cast<int>(blockIdx.x);
  const int job = p.JobOf(row);
  const auto matrix = static_cast<int>(blockIdx.z);
  const Weight& weight = p.WeightOf(job, matrix);
  if (p.kind == Kind::kGrouped && blockIdx.y == 0) p.Carry(job, row);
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

__global__ void CombineKernel(const __grid_constant__ GemmProblem p, Matrix<float> y) {
  FollowPreviousKernel();
  const int output = static_cast<int>(blockIdx.y) * Threads() + Thread();
  if (output < y.cols) p.Combine(y, static_cast<int>(blockIdx.x), output);
  if (p.publishing.sum) p.publishing.sum->Conclude(gridDim.x * gridDim.y);
}

__global__ void WidenSumsKernel(Matrix<const int64_t> sums, Matrix<float> y) {
  FollowPreviousKernel();
  const int64_t i = int64_t{blockIdx.y} * Threads() + Thread();
  if (i < y.cols) y.Row(blockIdx.x)[i] = FromFixed(sums.Row(blockIdx.x), y.cols, i);
}

__global__ void EmbedKernel(Weight table, Extent<Vocabulary> tokens, const TokenRow* rows,
                            Matrix<float> y) {
  FollowPreviousKernel();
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

static_assert(kTypedColumns == kGroupInputs);

bool CanReadInPlace(const GemmProblem& p) {
  if (p.kind != Kind::kDense) return IsReadInPlace(p.x, p.x.cols);
  return std::all_of(p.linears, p.linears + p.jobs, [](const LinearJob& job) {
    return IsReadInPlace(job.x, job.weight.cols) && TakesRoundedInputs(job.weight.kernel);
  });
}

Matrix<float> OutputOf(const GemmProblem& p) {
  return p.kind == Kind::kDense ? p.linears[0].y : p.y.As<float>();
}

void PublishApart(CudaBackend& gpu, const OpenSum* sum, Matrix<float> output) {
  if (sum != nullptr) gpu.RunExchange(sum->publishing, sum->arena, *sum->movement, output.data);
}

void RunGeneralGemm(CudaBackend& gpu, GemmProblem p, const GemmExtents& extents,
                    const OpenSum* sum) {
  Stream& stream = gpu.stream();
  const Scratch& scratch = gpu.scratch();
  const Matrix<float> output = OutputOf(p);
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
  p.splits =
      SplitsFor(int64_t{pieces(extents.rows)} * tiles, tile.wanted_blocks,
                std::min<int64_t>({scratch.may_split && !p.leaves_exl3 ? 32 : 1, p.size_k / 256,
                                   (scratch.bytes - unsplit_bytes) / split_bytes}));
  if (p.cell > 0) p.splits = static_cast<int>(DivideUp(extents.most_inputs, p.cell));
  RINGLET_CHECK(tile.wanted_blocks <= Scratch::kCounters);

  const int64_t gate_bytes = p.kind == Kind::kUp ? int64_t{4} * p.size_n : 0;
  const int64_t partial_bytes = p.has_partials() ? p.splits * split_bytes : gate_bytes;
  const int64_t row_bytes = unsplit_bytes + partial_bytes;
  const int64_t most_rows = row_bytes == 0 ? extents.rows : scratch.bytes / row_bytes;
  RINGLET_CHECK(most_rows > 0);
  p.counters = scratch.counters;
  const bool publishes = most_rows >= extents.rows && !p.leaves_exl3;
  if (sum != nullptr && publishes) p.publishing = Phase::Publishing(gpu, *sum);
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
    if (p.leaves_exl3) LaunchTrellisTiles(stream, p, extents.formats.RangeOf(TunedFormat::kExl3));
    if (!p.leaves_exl3 || p.jobs > 1) {
      Launch(stream, tile.kernel,
             {pieces(p.rows), tiles, p.splits, kGemmWarps * kLanes, GemmSharedBytes(tile.octets)},
             p);
    }
    if (!combines) continue;
    Launch(stream, CombineKernel,
           {.x = output.rows, .y = DivideUp(output.cols, 128), .threads = 128}, p, output);
  }
  if (!publishes) PublishApart(gpu, sum, output);
}

constexpr int64_t kMostDecodeRows = 32;

// Experts that have few rows each are bound by memory, even in a step of hundreds of tokens.
KernelSlot SlotOf(const GemmProblem& p, const GemmExtents& extents) {
  const bool few = extents.tokens <= kMostDecodeRows;
  if (!p.of_experts()) return few ? KernelSlot::kDenseDecode : KernelSlot::kDensePrefill;
  const bool thin = extents.tokens <= 8 * kMostDecodeRows && extents.rows <= 8 * p.jobs;
  return few || thin ? KernelSlot::kExpertsDecode : KernelSlot::kExpertsPrefill;
}

// Unless `sum` is null, the output is published for it too.
void RunGemm(CudaBackend& gpu, GemmProblem p, const GemmExtents& extents,
             const OpenSum* sum = nullptr) {
  if (extents.rows == 0 || extents.most_outputs == 0) return;
  const KernelSlot slot = SlotOf(p, extents);
  const KernelCandidate candidate = gpu.choice().of[slot];
  if (!gpu.Tuned(slot) || p.cell > 0 || extents.formats.Has(TunedFormat::kNone))
    return RunGeneralGemm(gpu, p, extents, sum);
  if (extents.formats.Has(TunedFormat::kExl3)) {
    p.leaves_exl3 = IsPrefill(slot) && FillsTheGpu(gpu, p, extents);
  } else if (!IsPrefill(slot)) {
    if (RunDecodeGemm(gpu, p, extents, candidate, sum)) return;
  } else if ((candidate == KernelCandidate::kCublas && p.kind == Kind::kDense &&
              RunCublasGemm(gpu, p.linears[0])) ||
             RunPrefillGemm(gpu, p, extents, candidate)) {
    return PublishApart(gpu, sum, OutputOf(p));
  }
  RunGeneralGemm(gpu, p, extents, sum);
}

void Embed(CudaBackend& gpu, const Weight& table, Extent<Vocabulary> tokens,
           DeviceSpan<const TokenRow> rows, Matrix<float> y) {
  RINGLET_CHECK(CanEmbed(table.kernel));
  Launch(gpu.stream(), EmbedKernel, {.x = y.rows, .threads = ThreadsFor(y.cols)}, table, tokens,
         rows.data, y);
}

// The jobs have equally many rows.
std::pair<GemmProblem, GemmExtents> ProblemOf(std::span<const LinearJob> jobs) {
  GemmProblem p{.jobs = 0};
  GemmExtents extents{};
  for (const LinearJob& job : jobs) {
    if (job.y.cols == 0) continue;
    extents.formats.Add(p.jobs, TunedFormatOf(job.weight));
    p.linears[p.jobs++] = job;
    p.x.rows = extents.tokens = job.y.rows;
    extents.rows += job.y.rows;
    extents.most_inputs = std::max(extents.most_inputs, job.weight.cols);
    extents.most_outputs = std::max(extents.most_outputs, job.weight.rows);
  }
  return {p, extents};
}

void RunLinears(CudaBackend& gpu, std::span<const LinearJob> jobs, const OpenSum* sum = nullptr) {
  const auto [p, extents] = ProblemOf(jobs);
  RunGemm(gpu, p, extents, sum);
}

void LinearAndRoute(CudaBackend& gpu, const LinearJob& job, const Router& router,
                    const RouterInputs& inputs, const Routing& routing,
                    DeviceSpan<uint64_t> digest) {
  const auto [p, extents] = ProblemOf({&job, 1});
  if (gpu.Tuned(KernelSlot::kDenseDecode) && extents.rows > 0 &&
      RunDecodeGemmAndRoute(gpu, p, extents, {router, inputs, routing, digest.data}))
    return;
  RunGemm(gpu, p, extents);
  gpu.Route(router, inputs, routing, digest);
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
  const int64_t most_rows = gpu.Tuned(KernelSlot::kDensePrefill) ? kMostDecodeRows : 256;
  RINGLET_CHECK(jobs.size() <= LinearJob::kMost);
  const auto packs = [&](const LinearJob& job) {
    return job.y.cols == 0 || (job.y.rows == jobs.front().y.rows && job.y.rows <= most_rows);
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
          {table.blocks.size * y.rows, table.most_inputs, table.most_outputs, y.rows, table.formats,
           table.aligned});
}

void ExpertsUp(CudaBackend& gpu, TypedInput x, const Routing& routing, const ExpertTable& experts,
               Glu glu, TypedOutput hidden) {
  RunGemm(gpu,
          {.kind = Kind::kUp,
           .jobs = static_cast<int>(experts.size),
           .x = x,
           .y = hidden,
           .experts = experts.data,
           .routing = routing,
           .glu = glu},
          {routing.assignments.size, x.cols, hidden.cols, x.rows, experts.formats, /*aligned=*/true,
           experts.has_shared});
}

void RunDown(CudaBackend& gpu, TypedInput hidden, const Routing& routing,
             const ExpertTable& experts, Matrix<float> y, const OpenSum* sum) {
  RunGemm(gpu,
          {.kind = Kind::kDown,
           .jobs = static_cast<int>(experts.size),
           .x = hidden,
           .y = y,
           .experts = experts.data,
           .routing = routing},
          {routing.assignments.size, hidden.cols, y.cols, y.rows, experts.formats, /*aligned=*/true,
           experts.has_shared},
          sum);
}

void ExpertsDown(CudaBackend& gpu, TypedInput hidden, const Routing& routing,
                 const ExpertTable& experts, Matrix<float> y) {
  RunDown(gpu, hidden, routing, experts, y, nullptr);
}

void ExpertsDownAndPublish(CudaBackend& gpu, TypedInput hidden, const Routing& routing,
                           const ExpertTable& experts, Matrix<float> y, const OpenSum& sum) {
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
                      const ExpertTable& experts, Matrix<int64_t> sums) {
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
  gpu.LinearAndRoute.Bind(LinearAndRoute, gpu);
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
