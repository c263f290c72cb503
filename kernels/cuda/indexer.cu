// The indexer: one kernel scores each row's candidates into scratch memory, and another finds the
// top-k by radix select, without sorting.
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/row_tiles.cuh"
#include "kernels/ops/rules/kv_cache.h"
#include "kernels/ops/rules/sampling.h"

namespace ringlet::kernels::cuda {
namespace {

constexpr int kScoreWarps = 4;
constexpr int kIndexTileKeys = 8 * kScoreWarps;
constexpr int kSelectThreads = 256;
constexpr uint32_t kAbsent =
    0;  // The key of a place without a candidate. It is below every score's.

// A row's candidates, by rising id: all the compressed KV that it sees, or only its pool's blocks.
struct Candidates {
  __device__ int CountOf(int64_t r) const {
    const int64_t visible = VisibleCompressedRows(indexer.keys, rows[r]);
    return static_cast<int>(indexer.pool == PoolUse::kUses
                                ? Min(keys.cols, RoundUp(visible, indexer.block_size))
                                : visible);
  }

  // Or ScoredIndex::kNone.
  __device__ int IdAtPlace(int64_t r, int place) const {
    if (indexer.pool != PoolUse::kUses) return place;
    const auto size = static_cast<int>(indexer.block_size);
    const int block = indexer.blocks.Row(r)[place / size].id;
    const int id = block * size + place % size;
    return block == ScoredIndex::kNone || id >= VisibleCompressedRows(indexer.keys, rows[r])
               ? ScoredIndex::kNone
               : id;
  }

  __device__ RowRef RowAt(int64_t r, int place) const {
    const int id = IdAtPlace(r, place);
    return {&codec, id == ScoredIndex::kNone
                        ? nullptr
                        : CompressedRow(indexer.keys, pages.Row(rows[r].slot), id)};
  }

  __device__ void SetScore(int64_t r, int place, float score) const {
    keys.Row(r - first_row)[place] =
        IdAtPlace(r, place) == ScoredIndex::kNone ? kAbsent : OrderKey(Max(kRuledOut, score));
  }

  Indexer indexer;
  RowCodec codec;
  const TokenRow* rows;
  Matrix<const int32_t> pages;
  int64_t first_row;      // Of this pass.
  Matrix<uint32_t> keys;  // The order keys of the pass's scores.
};

// For any shape, in F32, with a thread for each candidate. Block (x, y) is a row and a share of
// them.
__global__ void GeneralScoreKernel(const __grid_constant__ Candidates candidates) {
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

// The sum of `value` over the threads before this one. `total` is that over all.
__device__ int SumBefore(int value, int& total) {
  int through = value;
  for (int distance = 1; distance < kLanes; distance *= 2) {
    const int earlier = __shfl_sync(kAllLanes, through, Max(Lane() - distance, 0));
    if (Lane() >= distance) through += earlier;
  }
  int* of_warp = reinterpret_cast<int*>(DynamicSharedMemory());
  if (Lane() == kLanes - 1) of_warp[Warp()] = through;
  __syncthreads();
  total = 0;
  for (int warp = 0; warp < Warps(); ++warp) {
    total += of_warp[warp];
    if (warp < Warp()) through += of_warp[warp];
  }
  __syncthreads();
  return through - value;
}

struct SelectState {
  unsigned bins[kSelectThreads];
  uint32_t threshold;  // The bytes known so far of the lowest key to keep.
  int wanted;          // Of the keys that start with them.
};

// The block fills `kept` with the ids of the highest of `count` keys, in their order, the earlier
// winning a tie.
template <class KeyAt, class IdAt>
__device__ void KeepBest(int count, const KeyAt& key_at, const IdAt& id_at, ScoredIndex* kept,
                         int room) {
  SelectState& state = *Shared<SelectState>();
  uint32_t threshold = kAbsent;
  int wanted = room;
  for (int shift = 24; shift >= 0 && count > room; shift -= 8) {
    state.bins[Thread()] = 0;
    __syncthreads();
    for (int i = Thread(); i < count; i += Threads()) {
      const uint32_t key = key_at(i);
      if ((key ^ threshold) >> shift < 256) atomicAdd(&state.bins[key >> shift & 255], 1U);
    }
    __syncthreads();
    const uint32_t byte = 255 - Thread();
    const auto here = static_cast<int>(state.bins[byte]);
    int all = 0;
    const int above = SumBefore(here, all);
    if (above < wanted && wanted <= above + here) {
      state.threshold = threshold | byte << shift;
      state.wanted = wanted - above;
    }
    __syncthreads();
    threshold = state.threshold;
    wanted = state.wanted;
  }
  if (threshold == kAbsent) wanted = 0;

  // The prefix sum carries both counts, packed in one integer.
  int higher = 0;
  int equal = 0;
  for (int first = 0; first < count; first += Threads()) {
    const int i = first + Thread();
    const bool is_higher = i < count && key_at(i) > threshold;
    const bool is_equal = i < count && key_at(i) == threshold;
    int both = 0;
    const int before = SumBefore(is_higher | is_equal << 16, both);
    const int equal_before = equal + (before >> 16);
    if (is_higher || (is_equal && equal_before < wanted))
      kept[higher + (before & 0xFFFF) + Min(equal_before, wanted)] = {0, id_at(i)};
    higher += both & 0xFFFF;
    equal += both >> 16;
  }
  for (int i = higher + Min(equal, wanted) + Thread(); i < room; i += Threads()) kept[i] = {};
}

// A block for each row.
__global__ void __launch_bounds__(kSelectThreads)
    SelectKernel(const __grid_constant__ Candidates candidates, Matrix<ScoredIndex> selection) {
  const Indexer& indexer = candidates.indexer;
  const int64_t r = candidates.first_row + blockIdx.x;
  const int count = candidates.CountOf(r);
  const uint32_t* keys = candidates.keys.Row(blockIdx.x);
  KeepBest(
      count, [&](int i) { return keys[i]; }, [&](int i) { return candidates.IdAtPlace(r, i); },
      selection.Row(r), static_cast<int>(selection.cols));
  if (indexer.pool != PoolUse::kMakes) return;

  const auto size = static_cast<int>(indexer.block_size);
  const int blocks = (count + size - 1) / size;
  const auto best_in = [&](int block) {
    if (block == blocks - 1) return OrderKey(-kRuledOut);  // The newest is always kept.
    uint32_t best = kAbsent;
    for (int i = block * size; i < (block + 1) * size; ++i) best = Max(best, keys[i]);
    return best;
  };
  KeepBest(
      blocks, best_in, [](int block) { return block; }, indexer.blocks.Row(r),
      static_cast<int>(indexer.blocks.cols));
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
    const int shares = SplitsFor(count, 1024, DivideUp(most, 4 * kIndexTileKeys));
    Launch(gpu.stream(), tiled ? TileScoreKernel : GeneralScoreKernel,
           {count, shares, 1, kScoreWarps * kLanes, tiled ? tile_bytes : 0}, candidates);
    Launch(gpu.stream(), SelectKernel,
           {.x = count, .threads = kSelectThreads, .shared_bytes = sizeof(SelectState)}, candidates,
           selection);
  }
}

}  // namespace

void BindIndexer(CudaBackend& gpu) { gpu.IndexerTopK.Bind(IndexerTopK, gpu); }

}  // namespace ringlet::kernels::cuda
