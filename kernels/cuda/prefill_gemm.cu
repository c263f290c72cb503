// GEMMs of many rows, with a kernel of prefill_tile.cuh for each format and Math. Rows are gathered
// by index, and for ExpertsUp a warp's two panels are gate's and up's.
//
// With ScaledMath the inputs are rounded to E4M3, each token once.
#include "kernels/cuda/prefill_tile.cuh"

namespace ringlet::kernels::cuda {
namespace {

// The columns of a row that count. ExpertsDown's have only their own expert's channels.
struct RowWidths {
  __device__ int Of(int row) const {
    return experts == nullptr ? most : static_cast<int>(experts[assignments[row].expert].down.cols);
  }

  int most;
  const Expert* experts = nullptr;
  const Routing::Assignment* assignments = nullptr;
};

// Block (x, y) is a row, and 8 values for each thread.
template <class Math>
__global__ void PackRowsKernel(TypedInput x, RowWidths widths, std::byte* data, uint8_t* scales,
                               int pitch) {
  FollowPreviousKernel();
  const int eight = static_cast<int>(blockIdx.y) * Threads() + Thread();
  const auto r = static_cast<int>(blockIdx.x);
  Eight values = Eight::Load(x, r, eight * 8, widths.Of(r));
  std::byte* row = data + int64_t{blockIdx.x} * pitch;
  if constexpr (Math::kScaled) {
    const uint32_t scale = Math::ScaleDown(values);
    if (eight * 8 >= pitch) return;
    reinterpret_cast<uint2*>(row)[eight / 8 * 8 + eight % 4 * 2 + eight / 4 % 2] =
        Math::TakeTerm(values);
    if (eight % 4 == 0)
      scales[int64_t{blockIdx.x} * (pitch / 16) + eight / 8 * 4 + eight / 4 % 2] =
          static_cast<uint8_t>(scale);
  } else if (eight * 16 < pitch) {
    reinterpret_cast<uint4*>(row)[eight] = values.ToBf16();
  }
}

// One launch: the jobs of one format, and for ExpertsDown one band of the outputs.
struct PrefillPass {
  PackedRows x;
  TunedFormat format;
  TableFormats::Range jobs;
  int first_output = 0;
};

// Of a row of y, from `first` on and before `end`.
__device__ void StoreFour(TypedOutput y, int row, int first, int end, float4 values) {
  std::byte* start = y.Row(row) + first * BytesOf(y.dtype);
  if (first + 4 <= end && reinterpret_cast<uintptr_t>(start) % (4 * BytesOf(y.dtype)) == 0) {
    if (y.dtype == DType::kF32) {
      *reinterpret_cast<float4*>(start) = values;
    } else {
      *reinterpret_cast<uint2*>(start) = {PackBf16(values.x, values.y),
                                          PackBf16(values.z, values.w)};
    }
    return;
  }
  if (first < end) SetValue(y, row, first, values.x);
  if (first + 1 < end) SetValue(y, row, first + 1, values.y);
  if (first + 2 < end) SetValue(y, row, first + 2, values.z);
  if (first + 3 < end) SetValue(y, row, first + 3, values.w);
}

__device__ void WriteRound(const GemmProblem& p, const PrefillPass& pass, const Piece& piece,
                           int first_output, const PanelSums& sums) {
  ShareSums(sums);
  using enum GemmProblem::Kind;
  const auto outputs = static_cast<int>(p.WeightOf(piece.job, 0).rows);
  const int output = first_output + 4 * Lane();
  // ExpertsDown reads whole groups.
  const auto end =
      static_cast<int>(p.kind == kUp ? Min(RoundUp(outputs, kGroupInputs), p.y.cols) : outputs);
  const auto shift =
      static_cast<int>(p.kind == kGrouped ? p.groups[piece.job].first_output : -pass.first_output);
  const int first_row = p.of_experts() ? piece.first_row : p.InputRowOf(piece.job, piece.first_row);
  const bool biased = p.kind == kDense && (p.linears[0].scale != 1 || p.linears[0].bias.size > 0);
#pragma unroll 1
  for (int i = Warp(); i < piece.rows; i += kPrefillWarps) {
    float4 values = Shared<float4>()[i * (kRoundPitch / 4) + Lane()];
    if (biased || output + 4 > outputs) {
      const auto finished = [&](int j, float sum) {
        if (output + j >= outputs) return 0.0F;
        return biased ? p.Biased(0, first_row + i, output + j, sum) : sum;
      };
      values = {finished(0, values.x), finished(1, values.y), finished(2, values.z),
                finished(3, values.w)};
    }
    StoreFour(p.y, first_row + i, output + shift, end + shift, values);
  }
}

template <class Reader>
__device__ void MultiplyPrefillTile(const GemmProblem& p, const PrefillPass& pass,
                                    const Piece& piece) {
  using Ring = StageRing<Reader>;
  const bool gated = p.kind == GemmProblem::Kind::kUp;
  const Weight& weight = p.WeightOf(piece.job, 0);
  const int first_output =
      pass.first_output + static_cast<int>(blockIdx.y) * kRoundOutputs * (gated ? 1 : 2);
  const int groups = Reader::GroupsOf(weight);
  if (first_output >= weight.rows || TunedFormatOf(weight) != pass.format) return;
  if (groups == 0 && p.kind == GemmProblem::Kind::kDown) return;  // The combining passes over it.

  // It waits in shared memory, since the main loop has no register to spare.
  Piece& kept = *reinterpret_cast<Piece*>(DynamicSharedMemory());
  if (Thread() == 0) kept = piece;
  PanelSums sums[2] = {};
  if (groups > 0) {
    const int64_t first_input =
        p.kind == GemmProblem::Kind::kGrouped ? p.groups[piece.job].first_input : 0;
    const Ring ring(pass.x, piece.rows, groups, [&](int row) {
      return int64_t{p.InputRowOf(piece.job, piece.first_row + row)} * pass.x.pitch +
             first_input * 2 / Ring::kGroups;
    });
    Reader readers[] = {Reader(weight, WarpsPanel(weight, first_output)),
                        Reader(p.WeightOf(piece.job, 1),
                               WarpsPanel(weight, first_output + (gated ? 0 : kRoundOutputs)))};
    MultiplyPanels(readers, ring, groups, piece.rows, sums);
  }
  if (gated) {
#pragma unroll
    for (int i = 0; i < kPrefillOctets * 4; ++i)
      sums[0][i / 4][i % 4] = Activate(sums[0][i / 4][i % 4], sums[1][i / 4][i % 4], p.glu);
  }
  WriteRound(p, pass, kept, first_output, sums[0]);
  if (!gated) WriteRound(p, pass, kept, first_output + kRoundOutputs, sums[1]);
}

template <class Reader>
__global__ void __maxnreg__(kPrefillRegisters)
    PrefillGemmKernel(const __grid_constant__ GemmProblem p,
                      const __grid_constant__ PrefillPass pass) {
  FollowPreviousKernel();
  const Piece piece = PieceAmong(p, pass.jobs.first, pass.jobs.end, PieceOfBlock(), kPrefillRows);
  if (piece.rows > 0) MultiplyPrefillTile<Reader>(p, pass, piece);
}

// Adds each token's weighted rows of p.y, a band of BF16. Block (x, y) is a token, and 8 outputs
// for each thread.
__global__ void CombineBandKernel(const __grid_constant__ GemmProblem p, int first_output,
                                  Matrix<float> y) {
  FollowPreviousKernel();
  const int col = (static_cast<int>(blockIdx.y) * Threads() + Thread()) * 8;
  const int output = first_output + col;
  if (col >= p.y.cols || output >= y.cols) return;
  const int each = p.rows / static_cast<int>(y.rows);
  Eight sum{};
  for (int i = 0; i < each; ++i) {
    const Routing::Assignment note = p.routing.scratch[int64_t{blockIdx.x} * each + i];
    if (p.experts[note.expert].down.cols == 0) continue;
    const Eight term = Eight::FromBf16(reinterpret_cast<const uint4*>(p.y.Row(note.row))[col / 8]);
#pragma unroll
    for (int j = 0; j < 8; ++j) sum.of[j] += note.weight * term.of[j];
  }
  const TypedOutput to(DType::kF32, reinterpret_cast<std::byte*>(y.data), y.rows, y.cols);
#pragma unroll
  for (int j = 0; j < 8; j += 4) {
    StoreFour(to, static_cast<int>(blockIdx.x), output + j, static_cast<int>(y.cols),
              {sum.of[j], sum.of[j + 1], sum.of[j + 2], sum.of[j + 3]});
  }
}

constexpr int kPackThreads = 128;

TypedInput PackAsBf16(Stream& stream, TypedInput x, const RowWidths& widths, std::byte* room) {
  if (IsReadInPlace(x, widths.most)) return x;
  const TypedInput staged{DType::kBf16, room, x.rows, RoundUp(widths.most, kGroupInputs)};
  Launch(stream, PackRowsKernel<Bf16Math>,
         {x.rows, DivideUp(staged.cols, 8 * kPackThreads), 1, kPackThreads}, x, widths, room,
         nullptr, static_cast<int>(staged.row_bytes()));
  return staged;
}

// The forms in which the formats of one problem take its inputs, and the scratch memory for them.
class PrefillInputs {
 public:
  PrefillInputs(TypedInput x, int64_t cols, const TableFormats& formats, bool scaled)
      : x_(x),
        cols_(cols),
        scaled_(scaled),
        needs_bf16_(!scaled || formats.Has(TunedFormat::kBf16) ||
                    formats.Has(TunedFormat::kNvfp4)) {
    if (needs_bf16_ && !IsReadInPlace(x, cols))
      bf16_bytes_ = 2 * x.rows * RoundUp(cols, kGroupInputs);
    if (scaled) fp8_bytes_ = x.rows * RoundUp(cols, 64);
  }

  int64_t bytes() const { return RoundUp(bf16_bytes_ + fp8_bytes_ + fp8_bytes_ / 16, 16); }

  void Stage(Stream& stream, const GemmProblem& p, std::byte* room) {
    const RowWidths widths{static_cast<int>(cols_),
                           p.kind == GemmProblem::Kind::kDown ? p.experts : nullptr,
                           p.routing.assignments.data};
    if (needs_bf16_) {
      const TypedInput rows = PackAsBf16(stream, x_, widths, room);
      bf16_ = {rows.data, nullptr, static_cast<int>(rows.row_bytes())};
    }
    if (!scaled_) return;
    const auto pitch = static_cast<int>(RoundUp(cols_, 64));
    std::byte* codes = room + bf16_bytes_;
    auto* scales = reinterpret_cast<uint8_t*>(codes + fp8_bytes_);
    Launch(stream, PackRowsKernel<ScaledMath>,
           {x_.rows, DivideUp(pitch, 8 * kPackThreads), 1, kPackThreads}, x_, widths, codes, scales,
           pitch);
    fp8_ = {codes, reinterpret_cast<uint32_t*>(scales), pitch};
  }

  template <class Math>
  PackedRows For() const {
    return Math::kScaled ? fp8_ : bf16_;
  }

 private:
  TypedInput x_;
  int64_t cols_;
  bool scaled_;
  bool needs_bf16_;
  int64_t bf16_bytes_ = 0;
  int64_t fp8_bytes_ = 0;
  PackedRows bf16_{};
  PackedRows fp8_{};
};

constexpr TunedFormat kScaledFormats[] = {TunedFormat::kMxfp4, TunedFormat::kMxfp4Csf,
                                          TunedFormat::kMxFp8, TunedFormat::kBlockFp8};

template <class Math>
void LaunchFormats(Stream& stream, const GemmProblem& p, const GemmExtents& extents,
                   const PrefillInputs& inputs, int64_t first_output, int64_t tiles) {
  const auto launch = [&](TunedFormat format) {
    if (!extents.formats.Has(format)) return;
    const TableFormats::Range range = extents.formats.RangeOf(format);
    const int jobs = range.end - range.first;
    const bool only_shared = extents.shared_expert && range.first == p.jobs - 1;
    const int64_t rows = only_shared || !p.of_experts() ? jobs * extents.tokens : extents.rows;
    const int64_t pieces = jobs + (rows - 1) / kPrefillRows;
    WithReader<Math>(format, [&]<class Reader>(std::type_identity<Reader>) {
      using Ring = StageRing<Reader>;
      Launch(stream, PrefillGemmKernel<Reader>, GridOfTiles(p, pieces, tiles, Ring::kSharedBytes),
             p,
             {inputs.For<typename Reader::Math>(), format, range, static_cast<int>(first_output)});
    });
  };
  for (const TunedFormat format : kScaledFormats) launch(format);
  launch(TunedFormat::kNvfp4);
  launch(TunedFormat::kBf16);
}

}  // namespace

bool FillsTheGpu(const CudaBackend& gpu, const GemmProblem& p, const GemmExtents& extents) {
  const int64_t tiles = DivideUp(p.matrices() * extents.most_outputs, 2 * kRoundOutputs);
  return 2 * tiles * MostPieces(static_cast<int>(extents.rows), p.jobs, kPrefillRows) >=
         gpu.choice().multiprocessors;
}

TypedInput StageAsBf16(Stream& stream, TypedInput x, int64_t cols, std::byte* room) {
  return PackAsBf16(stream, x, {static_cast<int>(cols)}, room);
}

bool RunPrefillGemm(CudaBackend& gpu, GemmProblem p, const GemmExtents& extents,
                    KernelCandidate candidate) {
  using enum GemmProblem::Kind;
  const int64_t tile_outputs = p.kind == kUp ? kRoundOutputs : 2 * kRoundOutputs;
  const int64_t tiles = DivideUp(extents.most_outputs, tile_outputs);
  p.rows = static_cast<int>(extents.rows);
  if (!extents.aligned || !FillsTheGpu(gpu, p, extents)) return false;

  const bool scaled = candidate == KernelCandidate::kBlockScaled &&
                      std::ranges::any_of(kScaledFormats, [&](TunedFormat format) {
                        return extents.formats.Has(format);
                      });
  const TypedInput x = p.kind == kDense ? p.linears[0].x.Top(extents.tokens) : p.x;
  PrefillInputs inputs(x, p.kind == kDense ? extents.most_inputs : x.cols, extents.formats, scaled);
  // ExpertsDown's rows wait in scratch memory to be added, for as many tiles as fit.
  const Scratch& scratch = gpu.scratch();
  const int64_t spare = scratch.bytes - inputs.bytes();
  const int64_t band =
      p.kind == kDown ? std::min(tiles, spare / (2 * tile_outputs * extents.rows)) : tiles;
  if (spare < 0 || band == 0)
    return scaled && RunPrefillGemm(gpu, p, extents, KernelCandidate::kTuned);

  inputs.Stage(gpu.stream(), p, scratch.data);
  const Matrix<float> combined = p.y.As<float>();
  if (p.kind == kDense) p.y = p.linears[0].y;
  if (p.kind == kDown)
    p.y = {DType::kBf16, scratch.data + inputs.bytes(), extents.rows, band * tile_outputs};
  for (int64_t first = 0; first < tiles; first += band) {
    (scaled ? LaunchFormats<ScaledMath> : LaunchFormats<Bf16Math>)(gpu.stream(), p, extents, inputs,
                                                                   first * tile_outputs,
                                                                   std::min(band, tiles - first));
    if (p.kind != kDown) continue;
    Launch(gpu.stream(), CombineBandKernel,
           {combined.rows, DivideUp(p.y.cols, 8 * kPackThreads), 1, kPackThreads}, p,
           static_cast<int>(first * tile_outputs), combined);
  }
  return true;
}

}  // namespace ringlet::kernels::cuda
