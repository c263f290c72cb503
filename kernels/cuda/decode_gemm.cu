// GEMMs of a few rows, at the speed of memory. A warp streams one panel through its registers, and
// the warps of a block may share a panel's sum. The block itself prepares its inputs, so there is
// no staging launch, and the last block to finish does what follows the GEMM.
//
// With ScaledMath an input is the sum of two E4M3 terms, which is as precise as BF16.
#include "kernels/cuda/panel_readers.cuh"
#include "kernels/cuda/routing.cuh"
#include "kernels/cuda/tuned_gemm.cuh"

namespace ringlet::kernels::cuda {
namespace {

constexpr int kDecodeWarps = 8;
constexpr int kDecodeRows = 8;
constexpr int kWarpSums = kDecodeRows * kPanelRows;
// Of each warp's weights, ahead of a pause. All the blocks that run at one time then fit in L2.
constexpr int kPrefetchBytes = 8 * kKiB;

// A piece's inputs in shared memory, for as many groups at a time as there is room for.
class InputWindow {
 public:
  static constexpr int kUnit = 32;       // Groups.
  static constexpr int kMostRoom = 448;  // In rows times groups. Three blocks then share an SM.

  // The gaps put the next row on other banks.
  static constexpr int BytesFor(int room) {
    return (room + kDecodeRows) * 64 + room + 4 * kDecodeRows;
  }

  __device__ InputWindow(int room, int rows)
      : groups_(room / rows / kUnit * kUnit), rows_(rows), scales_at_((room + kDecodeRows) * 64) {}

  __device__ int groups() const { return groups_; }

  // The whole block calls it.
  template <class Math>
  __device__ void Fill(const GemmProblem& p, const Piece& piece, int cols, int first,
                       int count) const {
    const int offset = p.kind == GemmProblem::Kind::kGrouped
                           ? static_cast<int>(p.groups[piece.job].first_input)
                           : 0;
    const int items = rows_ * count * 4;
#pragma unroll 1
    for (int i = Thread(); i - Lane() < items; i += kDecodeWarps * kLanes) {
      const int row = Min(i / (count * 4), rows_ - 1);
      const int eight = i % (count * 4);
      Eight values =
          Eight::Load(p.InputsOf(piece.job), p.InputRowOf(piece.job, piece.first_row + row),
                      offset + first * kGroupInputs + eight * 8, offset + cols);
      if constexpr (Math::kScaled) {
        const uint32_t scale = Math::ScaleDown(values);
        const uint2 high = Math::TakeTerm(values);
        const uint2 low = Math::TakeTerm(values);
        if (i < items) Values(row)[eight] = {high.x, high.y, low.x, low.y};
        if (i < items && i % 4 == 0) Scales(row)[eight / 4] = static_cast<uint8_t>(scale);
      } else if (i < items) {
        Values(row)[eight] = values.ToBf16();
      }
    }
  }

  // Columns past the last row repeat it, and their sums are dropped.
  __device__ const uint4* LaneValues() const { return Values(LaneRow()) + Lane() % 4; }
  __device__ const uint32_t* LaneScales() const {
    return reinterpret_cast<const uint32_t*>(Scales(LaneRow()));
  }

 private:
  __device__ int LaneRow() const { return Min(Lane() / 4, rows_ - 1); }
  __device__ uint4* Values(int row) const { return Shared<uint4>() + row * (groups_ + 1) * 4; }
  __device__ uint8_t* Scales(int row) const {
    return Shared<uint8_t>() + scales_at_ + row * (groups_ + 4);
  }

  int groups_;
  int rows_;
  int scales_at_;
};

// How a block's warps are dealt out: by panel, then by matrix, then by split of the sum.
struct DecodeTile {
  __device__ int first_output() const { return static_cast<int>(blockIdx.y) * outputs; }
  __device__ int split() const { return Warp() % splits; }
  __device__ int matrix() const { return Warp() / splits % matrices; }
  // A warp that is past the end takes the last panel again, and its sums are dropped.
  __device__ int PanelOf(const Weight& weight) const {
    return Min(first_output() / static_cast<int>(kPanelRows) + Warp() / (splits * matrices),
               WeightLayout::Blocks(weight.rows, kPanelRows) - 1);
  }

  // The warp's share of its panel's groups from `first` on, as far as kPrefetchBytes.
  __device__ void Prefetch(const Weight& weight, int first) const {
    const WeightLayout layout(weight);
    const int start = first * layout.group_bytes + split() * kPrefetchBytes;
    const int bytes = Min(layout.groups * layout.group_bytes - start, kPrefetchBytes);
    if (Lane() == 0 && bytes > 0 && weight.rows > 0)
      PrefetchRun(weight.data + layout.GroupAt(PanelOf(weight), 0) + start, bytes);
  }

  // Once every warp has left its sums in shared memory.
  __device__ float Sum(int of_matrix, int row, int output) const {
    const float* parts = Shared<float>() +
                         (output / kPanelRows * matrices + of_matrix) * splits * kWarpSums +
                         row * kPanelRows + output % kPanelRows;
    float sum = 0;
#pragma unroll 1
    for (int i = 0; i < splits; ++i) sum += parts[i * kWarpSums];
    return sum;
  }

  int matrices;
  int splits;
  int outputs;
  int room;  // For the InputWindow.
};

// kGroups groups from `first` on, of which only `count` exist. All their loads start together.
template <int kGroups, class Reader>
__device__ void MultiplyRun(Reader& reader, int first, int count, const uint4* inputs,
                            const uint32_t* scales, float (&sums)[4]) {
  typename Reader::Raw raws[kGroups];
#pragma unroll
  for (int i = 0; i < kGroups; ++i) raws[i] = LoadGroup(reader, first + Min(i, count - 1));
  const float factor = reader.Settle(raws, first);
#pragma unroll
  for (float& sum : sums) sum = Reader::kRescales ? sum * factor : sum;
#pragma unroll
  for (int i = 0; i < kGroups; ++i) {
    if (i >= count) break;
    const auto weights = Reader::Unpack(raws[i]);
    const uint4 values = inputs[4 * i];
    const uint32_t four_scales = Reader::Math::kScaled ? scales[i / 4] : 0;
#pragma unroll
    for (int part = 0; part < 2; ++part)
      Reader::Math::Multiply(sums, weights, values, part, four_scales, i % 4);
  }
}

template <class Reader>
__device__ void SweepPanel(const GemmProblem& p, const DecodeTile& tile, const Piece& piece,
                           float (&sums)[4]) {
  constexpr int kRun = Reader::kGroupBytes < 512 ? 8 : 4;  // At least 2 KiB in flight.
  const Weight& weight = p.WeightOf(piece.job, tile.matrix());
  const int groups = Reader::GroupsOf(weight);
  const InputWindow window(tile.room, piece.rows);
  Reader reader(weight, tile.PanelOf(weight));
#pragma unroll 1
  for (int begin = 0; begin < groups; begin += window.groups()) {
    const int count = Min(groups - begin, window.groups());
    if (begin > 0) tile.Prefetch(weight, begin);
    if (begin > 0) __syncthreads();
    window.Fill<typename Reader::Math>(p, piece, static_cast<int>(weight.cols), begin, count);
    __syncthreads();
    const uint4* values = window.LaneValues();
    const uint32_t* scales = window.LaneScales();
    int at = tile.split() * kRun;
#pragma unroll 1
    for (; at + kRun <= count; at += tile.splits * kRun)
      MultiplyRun<kRun>(reader, begin + at, kRun, values + 4 * at, scales + at / 4, sums);
    if (at < count)
      MultiplyRun<kRun>(reader, begin + at, count - at, values + 4 * at, scales + at / 4, sums);
  }
#pragma unroll
  for (float& sum : sums) sum *= reader.residue();
}

// ExpertsDown may read the last group of `hidden` in place, so that is filled with zeros.
__device__ int OutputsOf(const GemmProblem& p, const Piece& piece) {
  const int64_t rows = p.WeightOf(piece.job, 0).rows;
  return static_cast<int>(
      p.kind == GemmProblem::Kind::kUp ? Min(RoundUp(rows, kGroupInputs), p.y.cols) : rows);
}

__device__ void WriteTile(const GemmProblem& p, const DecodeTile& tile, const Piece& piece,
                          const float (&sums)[4]) {
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    Shared<float>()[Warp() * kWarpSums + (Lane() % 4 * 2 + i % 2) * kPanelRows + i / 2 * 8 +
                    Lane() / 4] = sums[i];
  }
  __syncthreads();
  const Weight& weight = p.WeightOf(piece.job, 0);
  const int width = Min(tile.outputs, OutputsOf(p, piece) - tile.first_output());
#pragma unroll 1
  for (int i = Thread(); i < piece.rows * width; i += Threads()) {
    const int row = piece.first_row + i / width;
    const int output = tile.first_output() + i % width;
    float value = tile.Sum(0, i / width, i % width);
    if (p.kind == GemmProblem::Kind::kUp)
      value = output < weight.rows ? Activate(value, tile.Sum(1, i / width, i % width), p.glu) : 0;
    if (p.kind == GemmProblem::Kind::kDense) {
      value = p.Biased(piece.job, row, output, value);
      if (p.publishing.sum) p.publishing.sum->Publish(row * weight.rows + output, value);
    }
    p.SetOutput(piece.job, row, output, value);
  }
  if (p.kind != GemmProblem::Kind::kGrouped || blockIdx.y > 0) return;
#pragma unroll 1
  for (int row = 0; row < piece.rows; ++row) p.Carry(piece.job, piece.first_row + row);
}

// Block (x, y) is a piece and a tile of outputs. with_reader(weight, use) is as WithReader.
template <class WithReaderOf>
__device__ void MultiplyPiece(const GemmProblem& p, const DecodeTile& tile,
                              const WithReaderOf& with_reader) {
  // Which experts are needed is known only after the kernel before.
  if (p.of_experts()) FollowPreviousKernel();
  const Piece piece = FindPiece(p, static_cast<int>(blockIdx.x), kDecodeRows);
  const bool idle = piece.rows <= 0 || tile.first_output() >= OutputsOf(p, piece);
  if (!idle) tile.Prefetch(p.WeightOf(piece.job, tile.matrix()), 0);
  if (!p.of_experts()) FollowPreviousKernel();
  if (idle) return;
  float sums[4] = {};
  const Weight& weight = p.WeightOf(piece.job, 0);
  if (weight.cols > 0) {
    with_reader(weight, [&]<class Reader>(std::type_identity<Reader>) {
      SweepPanel<Reader>(p, tile, piece, sums);
    });
  }
  WriteTile(p, tile, piece, sums);
}

// `combined` is ExpertsDown's output.
template <class Math>
__global__ void __launch_bounds__(kDecodeWarps* kLanes, kHasScaledMma&& Math::kScaled ? 3 : 2)
    DecodeGemmKernel(const __grid_constant__ GemmProblem p, DecodeTile tile,
                     Matrix<float> combined) {
  MultiplyPiece(p, tile, [](const Weight& weight, const auto& use) {
    WithReader<Math>(TunedFormatOf(weight), use);
  });
  if (p.kind != GemmProblem::Kind::kDown) {
    if (p.publishing.sum) p.publishing.sum->Conclude(gridDim.x * gridDim.y);
    return;
  }
  if (!LastToArrive(&p.counters[blockIdx.y], gridDim.x)) return;
  const int width = Min(tile.outputs, static_cast<int>(combined.cols) - tile.first_output());
#pragma unroll 1
  for (int i = Thread(); i < combined.rows * width; i += Threads())
    p.Combine(combined, i / width, tile.first_output() + i % width);
  if (p.publishing.sum) p.publishing.sum->Conclude(gridDim.y);
}

__global__ void __launch_bounds__(kDecodeWarps* kLanes, 2)
    DecodeRouterKernel(const __grid_constant__ GemmProblem p, DecodeTile tile,
                       const __grid_constant__ RouteJob job) {
  MultiplyPiece(p, tile,
                [](const Weight&, const auto& use) { use(std::type_identity<Bf16Reader>()); });
  if (LastToArrive(p.counters, gridDim.x * gridDim.y))
    RouteFewRows(job.router, job.inputs, job.routing, job.digest);
}

struct DecodeLaunch {
  DecodeTile tile;
  Grid grid;
};

// Sums are split until there are four blocks for each SM, or too little is left for a warp.
DecodeLaunch PlanDecode(const CudaBackend& gpu, GemmProblem& p, const GemmExtents& extents) {
  p.rows = static_cast<int>(extents.rows);
  p.counters = gpu.scratch().counters;
  const int64_t groups = DivideUp(extents.most_inputs, kGroupInputs);
  const int64_t room =
      std::min<int64_t>(extents.tokens, kDecodeRows) * RoundUp(groups, InputWindow::kUnit);
  // A token may take an expert twice, if a table routes it.
  const int64_t least_room = (p.of_experts() ? kDecodeRows : 1) * InputWindow::kUnit;
  DecodeTile tile{
      .matrices = p.matrices(),
      .splits = 1,
      .room = static_cast<int>(std::clamp<int64_t>(room, least_room, InputWindow::kMostRoom))};
  Grid grid{.x = MostPieces(p.rows, p.jobs, kDecodeRows),
            .threads = kDecodeWarps * kLanes,
            .shared_bytes = std::max<int64_t>(InputWindow::BytesFor(tile.room),
                                              sizeof(float) * kDecodeWarps * kWarpSums)};
  for (;; tile.splits *= 2) {
    tile.outputs = static_cast<int>(kDecodeWarps / (tile.matrices * tile.splits) * kPanelRows);
    grid.y = DivideUp(extents.most_outputs, tile.outputs);
    if (tile.outputs == kPanelRows || groups < 16 * tile.splits ||
        grid.x * grid.y >= 4 * gpu.choice().multiprocessors)
      return {tile, grid};
  }
}

}  // namespace

bool RunDecodeGemm(CudaBackend& gpu, GemmProblem p, const GemmExtents& extents,
                   KernelCandidate candidate, const OpenSum* sum) {
  const auto [tile, grid] = PlanDecode(gpu, p, extents);
  Matrix<float> combined;
  if (p.kind == GemmProblem::Kind::kDown) {
    combined = p.y.As<float>();
    p.y = Matrix<float>{reinterpret_cast<float*>(gpu.scratch().data), p.rows, combined.cols};
    if (p.y.rows * p.y.row_bytes() > gpu.scratch().bytes || grid.y > Scratch::kCounters)
      return false;
  }
  if (sum != nullptr) p.publishing = Phase::Publishing(gpu, *sum);
  Launch(gpu.stream(),
         candidate == KernelCandidate::kBlockScaled ? DecodeGemmKernel<ScaledMath>
                                                    : DecodeGemmKernel<Bf16Math>,
         grid, p, tile, combined);
  return true;
}

bool RunDecodeGemmAndRoute(CudaBackend& gpu, GemmProblem p, const GemmExtents& extents,
                           const RouteJob& job) {
  auto [tile, grid] = PlanDecode(gpu, p, extents);
  grid.shared_bytes =
      std::max(grid.shared_bytes, kDecodeWarps * MeritBytes(job.router, job.inputs));
  if (!extents.formats.Has(TunedFormat::kBf16) || extents.tokens > kFewRoutedRows ||
      kReductionBytes + grid.shared_bytes > kMaxSharedBytes)
    return false;
  Launch(gpu.stream(), DecodeRouterKernel, grid, p, tile, job);
  return true;
}

}  // namespace ringlet::kernels::cuda
