// The indexer: one kernel scores each row's candidates into scratch memory, and another finds the
// top-k.
#include "kernels/cuda/indexer.cuh"

namespace ringlet::kernels::cuda {
namespace {

constexpr int kScoreWarps = 4;
constexpr int kIndexTileKeys = 8 * kScoreWarps;

// For any shape, in F32, with a thread for each candidate. Block (x, y) is a row and a share of
// them.
__global__ void GeneralScoreKernel(const __grid_constant__ Candidates candidates) {
  FollowPreviousKernel();
  const Indexer& indexer = candidates.indexer;
  const int64_t r = candidates.first_row + blockIdx.x;
  const int count = candidates.CountOf(r);
  for (int place = static_cast<int>(blockIdx.y) * Threads() + Thread(); place < count;
       place += static_cast<int>(gridDim.y) * Threads()) {
    const RowRef key = candidates.RowAt(r, place);
    float score = 0;
    for (int64_t h = 0; key.bytes != nullptr && h < indexer.weights.cols; ++h) {
      score += indexer.weights.Row(r)[h] *
               Max(0.0F, Dot(indexer.queries.Row(r) + h * candidates.codec.width, key));
    }
    candidates.SetScore(r, place, score);
  }
}

// On the tensor cores, in BF16, which holds the trained formats exactly. A warp takes 8 candidates
// at a time through all the heads.
__global__ void __launch_bounds__(kScoreWarps* kLanes, 4)
    TileScoreKernel(const __grid_constant__ Candidates candidates) {
  FollowPreviousKernel();
  const Indexer& indexer = candidates.indexer;
  const int64_t r = candidates.first_row + blockIdx.x;
  const int count = candidates.CountOf(r);
  const int start = static_cast<int>(blockIdx.y) * kIndexTileKeys;
  if (start >= count) return;
  const int width = candidates.codec.width;
  const auto heads = static_cast<int>(indexer.weights.cols);
  const RowTile keys{Shared<uint16_t>(), RowTile::PitchFor(width)};
  const RowTile queries{keys.Row(kIndexTileKeys), keys.pitch};
  queries.Round(static_cast<int>(RoundUp(heads, 16)), width,
                [&](int h) { return h < heads ? indexer.queries.Row(r) + h * width : nullptr; });

  for (int first = start; first < count; first += static_cast<int>(gridDim.y) * kIndexTileKeys) {
    keys.Unpack(kIndexTileKeys, [&](int i) {
      return first + i < count ? candidates.RowAt(r, first + i) : RowRef{};
    });
    __syncthreads();
    float scores[2] = {};
    for (int first_head = 0; first_head < heads; first_head += 16) {
      float dots[4] = {};
      DotTiles(queries, first_head, keys, Warp() * 8, dots);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int head = first_head + i / 2 * 8 + Lane() / 4;
        if (head < heads) scores[i % 2] += indexer.weights.Row(r)[head] * Max(0.0F, dots[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      for (int distance = 4; distance < kLanes; distance *= 2)
        scores[i] += __shfl_xor_sync(kAllLanes, scores[i], distance);
      const int place = first + Warp() * 8 + Lane() * 2 + i;
      if (Lane() < 4 && place < count) candidates.SetScore(r, place, scores[i]);
    }
    __syncthreads();
  }
}

// A block for each row.
__global__ void __launch_bounds__(kSelectThreads, 2)
    SelectKernel(const __grid_constant__ Candidates candidates, Matrix<ScoredIndex> selection) {
  FollowPreviousKernel();
  const int64_t r = candidates.first_row + blockIdx.x;
  SelectAmong(candidates, r, 0, candidates.CountOf(r), selection, candidates.indexer.blocks, r);
}

void IndexerTopK(CudaBackend& gpu, const Indexer& indexer, DeviceSpan<const TokenRow> rows,
                 Matrix<const int32_t> pages, Matrix<ScoredIndex> selection) {
  const int64_t most = std::max<int64_t>(1, indexer.pool == PoolUse::kUses
                                                ? indexer.blocks.cols * indexer.block_size
                                                : MostCompressedRows(indexer.keys, pages));
  const int64_t pass_rows = gpu.scratch().bytes / (most * int64_t{sizeof(uint32_t)});
  if (pass_rows == 0)
    Check(cudaErrorMemoryAllocation, "find room for a row of the indexer's scores");
  const int64_t tile_bytes = RowTile::BytesFor(kIndexTileKeys + RoundUp(indexer.weights.cols, 16),
                                               indexer.keys.format.width);
  const bool tiled = gpu.may_round() && kReductionBytes + tile_bytes <= kMaxSharedBytes;
  for (int64_t first = 0; first < selection.rows; first += pass_rows) {
    const int64_t count = std::min(pass_rows, selection.rows - first);
    const Candidates candidates{
        indexer,   RowCodec(indexer.keys.format),
        rows.data, pages,
        first,     {reinterpret_cast<uint32_t*>(gpu.scratch().data), count, most}};
    bool selected = false;
    if (!gpu.Tuned(KernelSlot::kIndexer) ||
        !RunSharedIndexer(gpu, candidates, selection, selected)) {
      const int shares = SplitsFor(count, 1024, DivideUp(most, 4 * kIndexTileKeys));
      Launch(gpu.stream(), tiled ? TileScoreKernel : GeneralScoreKernel,
             {count, shares, 1, kScoreWarps * kLanes, tiled ? tile_bytes : 0}, candidates);
    }
    if (selected) continue;
    Launch(gpu.stream(), SelectKernel,
           {.x = count, .threads = kSelectThreads, .shared_bytes = sizeof(SelectState)}, candidates,
           selection);
  }
}

}  // namespace

void BindIndexer(CudaBackend& gpu) { gpu.IndexerTopK.Bind(IndexerTopK, gpu); }

}  // namespace ringlet::kernels::cuda
