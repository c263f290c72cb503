#pragma once

#include "kernels/cuda/key_sources.cuh"
#include "kernels/cuda/row_loader.cuh"

// Flash attention (an online softmax), for both sources of key_sources.cuh. A row's keys may be
// split among blocks (split-KV), whose results a second kernel merges. The splits follow the row's
// length on the device, so one CUDA graph serves every length.
namespace ringlet::kernels::cuda {

inline constexpr float kNoScore = -std::numeric_limits<float>::infinity();
// In place of -infinity, which would give NaN when it is taken from itself.
inline constexpr float kLowestScore = -std::numeric_limits<float>::max();

inline constexpr int kTileKeys = 32;
inline constexpr int kTileQueries = 32;
inline constexpr int kTileWarps = 8;
inline constexpr int kWarpSpans = 4;  // Of 16 value channels each.
inline constexpr int kMaxTileValueWidth = kTileWarps * kWarpSpans * 16;
// Exact mode's splits, which must depend on nothing but the row's own keys.
inline constexpr int kFixedSplitKeys = 2048;

struct Keys;  // The axis.

struct Softmax {
  // Returns the factor for what was summed under the old maximum.
  __device__ float Raise(float candidate) {
    const float before = largest;
    largest = Max(largest, candidate);
    const float kept = std::exp(before - largest);
    total *= kept;
    return kept;
  }

  float largest = kLowestScore;
  float total = 0;
};

// A query is numbered row * heads + head.
struct Attention {
  __device__ const float* Query(int64_t query) const { return queries + query * width; }

  // An attention sink is a score that the first split starts with.
  __device__ Softmax Start(int64_t head) const {
    return sinks != nullptr && blockIdx.z == 0 ? Softmax{sinks[head], 1} : Softmax{};
  }

  // This block's keys, of `count`.
  __device__ Extent<Keys> Split(int count) const {
    const int64_t share =
        fixed ? kFixedSplitKeys : RoundUp((count + splits - 1) / splits, kTileKeys);
    return {blockIdx.z * share, Min<int64_t>(count, (blockIdx.z + 1) * share)};
  }

  __device__ int64_t FirstPart(int64_t query) const { return (query - first_row * heads) * splits; }

  // Where this block leaves a query's sums, and by what it divides them first.
  __device__ float* Sums(int64_t query) const {
    return splits == 1 ? y + query * value_width
                       : partials + (FirstPart(query) + blockIdx.z) * value_width;
  }
  __device__ float Conclude(int64_t query, const Softmax& softmax) const {
    if (splits == 1) return softmax.total;
    softmaxes[FirstPart(query) + blockIdx.z] = softmax;
    return 1;
  }

  const float* queries;
  float* y;
  int64_t rows;  // Of the pass.
  int64_t heads;
  int width;
  int value_width;
  float scale;
  const float* sinks;  // May be null.

  int64_t first_row = 0;
  int splits = 1;
  bool fixed = false;
  int heads_per_block = 1;
  int blocks_per_group = 1;
  Softmax* softmaxes = nullptr;  // [query, split]
  float* partials = nullptr;     // [query, split, value_width]
};

// For any shape, in F32. Block (x, y, z) is one warp for a row, a head and a split. Lanes take a
// key each for the scores, and channels for the sums, which shared memory holds after kTileKeys
// TileKey.
struct TileKey {
  RowRef value;
  float weight;
};
template <class Source>
__global__ void GeneralAttentionKernel(Attention attention, const __grid_constant__ Source source) {
  FollowPreviousKernel();
  const auto group = static_cast<int>(blockIdx.y / attention.blocks_per_group);
  const int64_t head = source.HeadsOf(group).begin + blockIdx.y % attention.blocks_per_group;
  if (head >= source.HeadsOf(group).end) return;
  const int64_t row = attention.first_row + blockIdx.x;
  const int64_t query = row * attention.heads + head;
  const auto keys = source.KeysOf(row);
  const Extent<Keys> split = attention.Split(keys.count);

  TileKey* tile = Shared<TileKey>();
  auto* sums = reinterpret_cast<float*>(tile + kTileKeys);
  for (int i = Lane(); i < attention.value_width; i += kLanes) sums[i] = 0;
  Softmax softmax = attention.Start(head);
  for (auto first = static_cast<int>(split.begin); first < split.end; first += kTileKeys) {
    const int count = Min(static_cast<int>(split.end) - first, kTileKeys);
    float score = kNoScore;
    if (Lane() < count) {
      const RowRef key = keys.Key(group, first + Lane());
      score = attention.scale * Dot(attention.Query(query), key);
      tile[Lane()].value = keys.ValueOf(key);
    }
    const float kept = softmax.Raise(WarpReduce(score, Larger()));
    tile[Lane()].weight = std::exp(score - softmax.largest);
    softmax.total += WarpReduce(tile[Lane()].weight, Plus());
    __syncwarp();
    for (int i = Lane(); i < attention.value_width; i += kLanes) {
      float sum = sums[i] * kept;
      for (const TileKey* key = tile; key < tile + count; ++key)
        sum += key->weight * key->value.codec->Channel(key->value.bytes, i);
      sums[i] = sum;
    }
    __syncwarp();
  }
  const float divisor =
      __shfl_sync(kAllLanes, Lane() == 0 ? attention.Conclude(query, softmax) : 0.0F, 0);
  for (int i = Lane(); i < attention.value_width; i += kLanes)
    attention.Sums(query)[i] = sums[i] / divisor;
}

// What TileAttentionKernel keeps in shared memory, before its tiles of queries, keys and values.
struct alignas(16) TileState {
  uint16_t weights[kTileQueries * RowTile::PitchFor(kTileKeys)];
  float scores[kTileQueries][kTileKeys + 1];
  float factors[kTileQueries];  // For the sums so far; at the end, their divisors.
};

// A TileAttentionKernel's way from keys [first, end) of a list to its tiles. It asks for one tile
// after another. This one takes every format, and unpacks each row when it is asked for.
template <class Source>
class GeneralKeys {
 public:
  __device__ GeneralKeys(const typename Source::List& list, int group, int, int end)
      : list_(list), group_(group), end_(end) {}

  __device__ void Fill(int first, const RowTile& keys, const RowTile& values) const {
    keys.Unpack(kTileKeys,
                [&](int i) { return first + i < end_ ? list_.Key(group_, first + i) : RowRef{}; });
    if constexpr (Source::kSeparateValues) {
      values.Unpack(kTileKeys, [&](int i) {
        return first + i < end_ ? list_.ValueOf(list_.Key(group_, first + i)) : RowRef{};
      });
    }
  }

 private:
  const typename Source::List& list_;
  int group_;
  int end_;
};

// This one has the next tile's loads in flight. Places past the end repeat the last key.
template <class Source, class Loader>
class PrefetchedKeys {
 public:
  __device__ PrefetchedKeys(const typename Source::List& list, int group, int first, int end)
      : list_(list), group_(group), end_(end) {
    if (first < end) Fetch(first);
  }

  __device__ void Fill(int first, const RowTile& keys, const RowTile& values) {
    keys_.Store(keys);
    if constexpr (Source::kSeparateValues) values_.Store(values);
    if (first + kTileKeys < end_) Fetch(first + kTileKeys);
  }

 private:
  // Finding a row takes two loads in a row, so the four lanes that share it look up four tiles'
  // rows.
  __device__ void Fetch(int first) {
    const auto key_of = [&](int tile) {
      return Min(first + tile * kTileKeys + Loader::row(), end_ - 1);
    };
    if (fetched_ % 4 == 0)
      found_ = reinterpret_cast<uintptr_t>(list_.Key(group_, key_of(Lane() / 8)).bytes);
    const uintptr_t address = __shfl_sync(kAllLanes, found_, fetched_++ % 4 * 8 + Lane() % 8);
    const RowCodec codec = list_.CodecOf(key_of(0));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a shuffle takes no pointer.
    const RowRef key{&codec, reinterpret_cast<const std::byte*>(address)};
    keys_.Fetch(codec, key.bytes);
    if constexpr (Source::kSeparateValues) values_.Fetch(codec, list_.ValueOf(key).bytes);
  }

  const typename Source::List& list_;
  int group_;
  int end_;
  int fetched_ = 0;
  uintptr_t found_ = 0;
  Loader keys_;
  Loader values_;
};

// On the tensor cores, in BF16. Block (x, y, z) takes up to 32 queries that share their keys, from
// row x on: some heads of a group and, where rows share keys, some rows of a sequence. Each key is
// dequantised once for all of them.
template <class Source, class KeyTiles>
__global__ void __maxnreg__(kRoomyRegisters)
    TileAttentionKernel(Attention attention, const __grid_constant__ Source source) {
  FollowPreviousKernel();
  const int64_t first_row = attention.first_row + blockIdx.x;
  int rows = 1;
  if constexpr (Source::kSharedByRows) {
    const int most = source.SharesKeys() ? kTileQueries / attention.heads_per_block : 1;
    const TokenRow row = source.rows[first_row];
    if (row.position % most != 0 && blockIdx.x > 0 && source.rows[first_row - 1].slot == row.slot)
      return;
    while ((row.position + rows) % most != 0 && blockIdx.x + rows < attention.rows &&
           source.rows[first_row + rows].slot == row.slot)
      ++rows;
  }
  const auto group = static_cast<int>(blockIdx.y / attention.blocks_per_group);
  const Extent<QueryHeads> heads = source.HeadsOf(group);
  const int64_t first_head =
      heads.begin + int64_t{blockIdx.y % attention.blocks_per_group} * attention.heads_per_block;
  if (first_head >= heads.end) return;
  const auto query_at = [&](int place) -> int64_t {  // Negative for an unused place.
    const int row = place / attention.heads_per_block;
    const int64_t head = first_head + place % attention.heads_per_block;
    return row < rows && head < heads.end ? (first_row + row) * attention.heads + head : -1;
  };

  TileState& state = *Shared<TileState>();
  const int pitch = RowTile::PitchFor(attention.width);
  const RowTile weights{state.weights, RowTile::PitchFor(kTileKeys)};
  const RowTile query_tile{reinterpret_cast<uint16_t*>(&state + 1), pitch};
  const RowTile key_tile{query_tile.Row(kTileQueries), pitch};
  const RowTile value_tile{Source::kSeparateValues ? key_tile.Row(kTileKeys) : key_tile.data,
                           pitch};

  const auto keys = source.KeysOf(first_row + rows - 1);
  const Extent<Keys> split = attention.Split(keys.count);
  KeyTiles tiles(keys, group, static_cast<int>(split.begin), static_cast<int>(split.end));
  if (split.begin < split.end) {
    query_tile.Round(kTileQueries, attention.width, [&](int place) {
      return query_at(place) < 0 ? nullptr : attention.Query(query_at(place));
    });
  }
  // Eight threads keep each query's softmax. Earlier rows see fewer keys.
  const int place = Thread() / 8;
  const int64_t query = query_at(place);
  const int64_t seen =
      query < 0
          ? 0
          : Min<int64_t>(split.end, keys.count - (rows - 1 - place / attention.heads_per_block));
  Softmax softmax = query < 0 ? Softmax{} : attention.Start(query % attention.heads);
  const int halves =
      rows * attention.heads_per_block > 16 ? 2 : 1;  // Of the queries, that are in use.
  float sums[kWarpSpans][2][2][4] = {};               // [span][half][octet of channels]

  for (auto first = static_cast<int>(split.begin); first < split.end; first += kTileKeys) {
    tiles.Fill(first, key_tile, value_tile);
    __syncthreads();

    if (Warp() / 4 < halves) {
      float dots[4] = {};
      DotTiles(query_tile, Warp() / 4 * 16, key_tile, Warp() % 4 * 8, dots);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        state.scores[Warp() / 4 * 16 + i / 2 * 8 + Lane() / 4]
                    [Warp() % 4 * 8 + Lane() % 4 * 2 + i % 2] = dots[i];
    }
    __syncthreads();

    float scores[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int key = Thread() % 8 * 4 + i;
      scores[i] = first + key < seen ? attention.scale * state.scores[place][key] : kNoScore;
    }
    const float kept = softmax.Raise(
        WarpReduce<8>(Max(Max(scores[0], scores[1]), Max(scores[2], scores[3])), Larger()));
    float added = 0;  // Of the weights as they are rounded, so that they sum to one.
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const uint32_t pair = PackBf16(std::exp(scores[i] - softmax.largest),
                                     std::exp(scores[i + 1] - softmax.largest));
      *reinterpret_cast<uint32_t*>(weights.Row(place) + Thread() % 8 * 4 + i) = pair;
      added += FirstBf16(pair) + SecondBf16(pair);
    }
    softmax.total += WarpReduce<8>(added, Plus());
    if (Thread() % 8 == 0) state.factors[place] = kept;
    __syncthreads();

#pragma unroll
    for (int span = 0; span < kWarpSpans; ++span) {
      const int channel = (span * kTileWarps + Warp()) * 16;
      if (channel >= attention.value_width) break;
      uint32_t values[2][4];
      LoadMatricesTransposed(values[0], value_tile.Square(0, channel));
      LoadMatricesTransposed(values[1], value_tile.Square(16, channel));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (half >= halves) break;
#pragma unroll
        for (int i = 0; i < 8; ++i)
          sums[span][half][i / 4][i % 4] *= state.factors[half * 16 + i % 4 / 2 * 8 + Lane() / 4];
#pragma unroll
        for (int step = 0; step < 2; ++step) {
          uint32_t shares[4];
          LoadMatrices(shares, weights.Square(half * 16, step * 16));
          MmaBf16(sums[span][half][0], shares, values[step][0], values[step][1]);
          MmaBf16(sums[span][half][1], shares, values[step][2], values[step][3]);
        }
      }
    }
    __syncthreads();
  }

  if (query >= 0 && Thread() % 8 == 0) state.factors[place] = attention.Conclude(query, softmax);
  if (blockIdx.z > 0 && split.begin >= split.end) return;  // The merge passes over it.
  __syncthreads();
#pragma unroll
  for (int eighth = 0; eighth < kTileQueries / 8; ++eighth) {
    const int held = eighth * 8 + Lane() / 4;
    if (query_at(held) < 0) continue;
    float* y = attention.Sums(query_at(held));
#pragma unroll
    for (int i = 0; i < kWarpSpans * 4; ++i) {
      const int channel =
          (i / 4 * kTileWarps + Warp()) * 16 + i / 2 % 2 * 8 + Lane() % 4 * 2 + i % 2;
      if (channel < attention.value_width)
        y[channel] =
            sums[i / 4][eighth / 2][i / 2 % 2][eighth % 2 * 2 + i % 2] / state.factors[held];
    }
  }
}

// The block merges the splits of a query. One that saw no key changes no bit.
__device__ inline void MergeSplits(const Attention& attention, int64_t query) {
  const int64_t first = attention.FirstPart(query);
  float largest = kLowestScore;
  for (int split = 0; split < attention.splits; ++split)
    largest = Max(largest, attention.softmaxes[first + split].largest);
  for (int i = Thread(); i < attention.value_width; i += Threads()) {
    float total = 0;
    float sum = 0;
#pragma unroll 4
    for (int64_t part = first; part < first + attention.splits; ++part) {
      const Softmax softmax = attention.softmaxes[part];
      if (softmax.total == 0) continue;
      const float weight = std::exp(softmax.largest - largest);
      total += weight * softmax.total;
      sum += weight * attention.partials[part * attention.value_width + i];
    }
    attention.y[query * attention.value_width + i] = sum / total;
  }
}

}  // namespace ringlet::kernels::cuda
