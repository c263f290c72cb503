// The indexer's tuned candidate. A warp keeps one row's queries in its registers, and a block
// unpacks each key once for up to eight rows of a sequence. With few rows, the same launch also
// selects, in two levels, so that many blocks share a row's top-k.
#include "kernels/cuda/indexer.cuh"
#include "kernels/cuda/row_loader.cuh"

namespace ringlet::kernels::cuda {
namespace {

constexpr int kSharingRows = kSelectThreads / kLanes;
constexpr int kSharedKeys = 64;  // In a tile, which also has room for one row's queries.
constexpr int kMostIndexWidth = 128;
constexpr int kMostParts = 16;
constexpr int kFewIndexedRows = 32;

using IndexLoader = RowLoader<kSharedKeys, 4, 4, UnalignedPiece>;

// One row's queries as the operands `b`, in octets of heads, and the weights of the lane's heads.
template <int kOctets>
struct WarpQueries {
  __device__ void Load(const RowTile& tile, const Indexer& indexer, int64_t r, int width) {
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
#pragma unroll
      for (int i = 0; i < kMostIndexWidth / 32; ++i) {
        if (32 * i < width)
          LoadMatrices(values[octet][i],
                       tile.Row(8 * octet + Lane() % 8) + 32 * i + Lane() / 8 * 8);
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int head = 8 * octet + Lane() % 4 * 2 + i;
        weights[octet][i] = head < indexer.weights.cols ? indexer.weights.Row(r)[head] : 0;
      }
    }
  }

  // Of 16 keys from `first` on, lane 4 * g gets the score of key g, and the next lane that of g
  // + 8.
  __device__ float Score(const RowTile& tile, int first, int width) const {
    float dots[kOctets][4] = {};
#pragma unroll
    for (int i = 0; i < kMostIndexWidth / 16; ++i) {
      if (16 * i >= width) break;
      uint32_t keys[4];
      LoadMatrices(keys, tile.Square(first, 16 * i));
#pragma unroll
      for (int octet = 0; octet < kOctets; ++octet)
        MmaBf16(dots[octet], keys, values[octet][i / 2][i % 2 * 2],
                values[octet][i / 2][i % 2 * 2 + 1]);
    }
    float scores[2] = {};
#pragma unroll
    for (int i = 0; i < 4 * kOctets; ++i)
      scores[i % 4 / 2] += weights[i / 4][i % 2] * Max(0.0F, dots[i / 4][i % 4]);
    const bool odd = Lane() % 2 == 1;
    const float score =
        (odd ? scores[1] : scores[0]) + __shfl_xor_sync(kAllLanes, odd ? scores[0] : scores[1], 1);
    return score + __shfl_xor_sync(kAllLanes, score, 2);
  }

  uint32_t values[kOctets][kMostIndexWidth / 32][4];
  float weights[kOctets][2];
};

// The block scores `rows` rows of one sequence, from `first_row` on, against the tiles that start
// at `first`, `first + stride` and so on, before `end`. With few rows, warps share a row's tile.
template <int kOctets>
__device__ void ScoreRows(const Candidates& candidates, int64_t first_row, int rows, int first,
                          int stride, int end) {
  if (first >= end) return;
  const Indexer& indexer = candidates.indexer;
  const int width = candidates.codec.width;
  const RowTile tile{Shared<uint16_t>(), RowTile::PitchFor(width)};
  const int sharers = rows <= 2 ? 4 : rows <= 4 ? 2 : 1;
  const int own_row = Warp() / sharers;
  const int64_t last_row = first_row + rows - 1;
  IndexLoader loader;
  // A place without a candidate reads the first key, and its score is dropped.
  const auto fetch = [&](int start) {
    const int id = candidates.IdAtPlace(last_row, Min(start + IndexLoader::row(), end - 1));
    loader.Fetch(candidates.codec,
                 CompressedRow(indexer.keys, candidates.pages.Row(candidates.rows[last_row].slot),
                               Max(id, 0), candidates.codec.bytes));
  };
  fetch(first);
  WarpQueries<kOctets> queries{};
#pragma unroll 1
  for (int row = 0; row < rows; ++row) {
    tile.Round(8 * kOctets, width, [&](int head) {
      return head < indexer.weights.cols ? indexer.queries.Row(first_row + row) + head * width
                                         : nullptr;
    });
    __syncthreads();
    if (row == own_row) queries.Load(tile, indexer, first_row + row, width);
    __syncthreads();
  }
  const int own_end = own_row < rows ? Min(end, candidates.CountOf(first_row + own_row)) : 0;
#pragma unroll 1
  for (; first < end; first += stride) {
    loader.Store(tile);
    if (first + stride < end) fetch(first + stride);
    __syncthreads();
#pragma unroll 1
    for (int key = Warp() % sharers * 16; key < kSharedKeys && first + key < own_end;
         key += sharers * 16) {
      const float score = queries.Score(tile, key, width);
      const int place = first + key + Lane() % 2 * 8 + Lane() / 4;
      if (Lane() % 4 < 2 && place < own_end) candidates.SetScore(first_row + own_row, place, score);
    }
    __syncthreads();
  }
}

// Block (x, y) is eight rows and a share of their tiles. Each row has a pool of its own, if any.
template <int kOctets>
__global__ void __maxnreg__(kOctets <= 4 ? kRoomyRegisters : 255)
    SharedScoreKernel(const __grid_constant__ Candidates candidates) {
  FollowPreviousKernel();
  const int64_t begin = candidates.first_row + int64_t{blockIdx.x} * kSharingRows;
  const int64_t end = Min(begin + kSharingRows, candidates.first_row + candidates.keys.rows);
  const TokenRow* rows = candidates.rows;
#pragma unroll 1
  for (int64_t r = begin, next = r + 1; r < end; r = next++) {
    while (next < end && candidates.indexer.pool != PoolUse::kUses &&
           rows[next].slot == rows[r].slot && rows[next].position > rows[next - 1].position)
      ++next;
    ScoreRows<kOctets>(candidates, r, static_cast<int>(next - r),
                       static_cast<int>(blockIdx.y) * kSharedKeys,
                       static_cast<int>(gridDim.y) * kSharedKeys, candidates.CountOf(next - 1));
  }
}

// The best of each part of each row: [rows * kMostParts, as many as are kept].
struct Survivors {
  Matrix<ScoredIndex> selection;
  Matrix<ScoredIndex> pool;
  unsigned* counters;  // For each row, one for each part and one for them all.
};

// Each part's list is padded, and only its first `each` can be in use.
__device__ void KeepSurvivors(Matrix<ScoredIndex> lists, int parts, int each, ScoredIndex* kept) {
  const auto at = [&](int i) { return lists.Row(blockIdx.x * kMostParts + i / each)[i % each]; };
  KeepBest(
      parts * each, [&](int i) { return std::bit_cast<uint32_t>(at(i).score); },
      [&](int i) { return at(i).id; }, kept, static_cast<int>(lists.cols));
}

// Block (x, y) is a row and a share of one of its parts. The last block of a part selects within
// it, and the last of those among the survivors.
template <int kOctets>
__global__ void __maxnreg__(kOctets <= 4 ? kRoomyRegisters : 255)
    ScoreAndSelectKernel(const __grid_constant__ Candidates candidates,
                         Matrix<ScoredIndex> selection, Survivors survivors) {
  FollowPreviousKernel();
  const Indexer& indexer = candidates.indexer;
  const int64_t r = candidates.first_row + blockIdx.x;
  const int count = candidates.CountOf(r);
  const auto blocks = static_cast<int>(gridDim.y);
  // The two levels then take equally long.
  int parts = 1;
  while (parts < Min(blocks, kMostParts) && (parts + 1) * (parts + 1) * selection.cols <= count)
    ++parts;
  const int size = indexer.pool == PoolUse::kMakes ? static_cast<int>(indexer.block_size) : 1;
  const int units = (count + parts * size - 1) / (parts * size);
  const int part = static_cast<int>(blockIdx.y) % parts;
  const int sharers = (blocks - part + parts - 1) / parts;
  const int first = Min(part * units * size, count);
  const int end = Min(first + units * size, count);
  ScoreRows<kOctets>(candidates, r, 1, first + static_cast<int>(blockIdx.y) / parts * kSharedKeys,
                     sharers * kSharedKeys, end);

  unsigned* counters = survivors.counters + blockIdx.x * (kMostParts + 1);
  if (!LastToArrive(counters + part, sharers)) return;
  const bool whole = parts == 1;
  SelectAmong(candidates, r, first, end, whole ? selection : survivors.selection,
              whole ? indexer.blocks : survivors.pool, whole ? r : blockIdx.x * kMostParts + part);
  if (whole || !LastToArrive(counters + kMostParts, parts)) return;
  KeepSurvivors(survivors.selection, parts, static_cast<int>(selection.cols), selection.Row(r));
  if (indexer.pool != PoolUse::kMakes) return;
  KeepSurvivors(survivors.pool, parts, Min(units, static_cast<int>(survivors.pool.cols)),
                indexer.blocks.Row(r));
}

}  // namespace

bool RunSharedIndexer(CudaBackend& gpu, const Candidates& candidates, Matrix<ScoredIndex> selection,
                      bool& selected) {
  const Indexer& indexer = candidates.indexer;
  const quant::RowFormat& format = indexer.keys.format;
  if (!IndexLoader::Takes(RowPieces(format, indexer.keys.data)) || format.width > kMostIndexWidth ||
      indexer.weights.cols > kSharedKeys)
    return false;
  const bool narrow = indexer.weights.cols <= 32;
  const int64_t rows = candidates.keys.rows;
  const int64_t tiles = DivideUp(candidates.keys.cols, kSharedKeys);
  const int64_t multiprocessors = gpu.choice().multiprocessors;
  Grid grid{.threads = kSelectThreads,
            .shared_bytes = RowTile::BytesFor(kSharedKeys, format.width)};
  static_assert(RowTile::BytesFor(kSharedKeys, 32) >= sizeof(SelectState));

  const Scratch& scratch = gpu.scratch();
  const int64_t lists = rows * kMostParts;
  const int64_t pool = indexer.pool == PoolUse::kMakes ? indexer.blocks.cols : 0;
  const int64_t used = RoundUp(4 * candidates.keys.Flat().size, 16);
  static_assert(kFewIndexedRows * (kMostParts + 1) <= Scratch::kCounters);
  selected = rows <= kFewIndexedRows &&
             used + lists * (selection.cols + pool) * int64_t{sizeof(ScoredIndex)} <= scratch.bytes;
  if (!selected) {
    grid.x = DivideUp(rows, kSharingRows);
    grid.y = SplitsFor(grid.x, 8 * multiprocessors, DivideUp(tiles, 8));
    Launch(gpu.stream(), narrow ? SharedScoreKernel<4> : SharedScoreKernel<8>, grid, candidates);
    return true;
  }
  auto* room = reinterpret_cast<ScoredIndex*>(scratch.data + used);
  grid.x = rows;
  grid.y = SplitsFor(rows, 2 * multiprocessors, tiles);
  Launch(gpu.stream(), narrow ? ScoreAndSelectKernel<4> : ScoreAndSelectKernel<8>, grid, candidates,
         selection,
         {{room, lists, selection.cols},
          {room + lists * selection.cols, lists, pool},
          scratch.counters});
  return true;
}

}  // namespace ringlet::kernels::cuda
