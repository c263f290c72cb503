#pragma once

#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/row_tiles.cuh"
#include "kernels/ops/rules/kv_cache.h"
#include "kernels/ops/rules/sampling.h"

// What the indexer's kernels share: a row's candidates, and top-k by radix select, without sorting.
namespace ringlet::kernels::cuda {

inline constexpr int kSelectThreads = 256;
// The key of a place without a candidate. It is below every score's.
inline constexpr uint32_t kAbsent = 0;

// A row's candidates, by rising id: all the compressed KV that it sees, or only its pool's blocks.
struct Candidates {
  __device__ int CountOf(int64_t r) const {
    const auto visible = static_cast<int>(VisibleCompressedRows(indexer.keys, rows[r]));
    const auto size = static_cast<int>(indexer.block_size);
    return static_cast<int>(indexer.pool == PoolUse::kUses
                                ? Min(keys.cols, int64_t{(visible + size - 1) / size * size})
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

// The sum of `value` over the threads before this one. `total` is that over all.
__device__ inline int SumBefore(int value, int& total) {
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

// The block fills `kept` with the highest of `count` keys, in their order, the earlier winning a
// tie. Each has its key's bits for a score.
template <class KeyAt, class IdAt>
__device__ void KeepBest(int count, const KeyAt& key_at, const IdAt& id_at, ScoredIndex* kept,
                         int room) {
  constexpr int kEach = 8;  // Keys whose loads a thread has in flight.
  const auto load = [&](uint32_t(&keys)[kEach], int first) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) keys[i] = first + i < count ? key_at(first + i) : kAbsent;
  };
  SelectState& state = *Shared<SelectState>();
  uint32_t threshold = kAbsent;
  int wanted = room;
  uint32_t keys[kEach];
  for (int shift = 24; shift >= 0 && count > room; shift -= 8) {
    state.bins[Thread()] = 0;
    __syncthreads();
    for (int first = kEach * Thread(); first < count; first += kEach * kSelectThreads) {
      load(keys, first);
#pragma unroll
      for (const uint32_t key : keys) {
        if ((key ^ threshold) >> shift < 256) atomicAdd(&state.bins[key >> shift & 255], 1U);
      }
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
  const auto tally = [&](uint32_t key) { return (key > threshold) | (key == threshold) << 16; };
  for (int start = 0; start < count; start += kEach * kSelectThreads) {
    const int first = start + kEach * Thread();
    load(keys, first);
    int own = 0;
#pragma unroll
    for (const uint32_t key : keys) own += tally(key);
    int both = 0;
    int before = SumBefore(own, both);
#pragma unroll
    for (int i = 0; i < kEach; before += tally(keys[i++])) {
      const int equal_before = equal + (before >> 16);
      if (keys[i] > threshold || (keys[i] == threshold && equal_before < wanted)) {
        kept[higher + (before & 0xFFFF) + Min(equal_before, wanted)] = {FromBits(keys[i]),
                                                                        id_at(first + i)};
      }
    }
    higher += both & 0xFFFF;
    equal += both >> 16;
  }
  for (int i = higher + Min(equal, wanted) + Thread(); i < room; i += Threads()) kept[i] = {};
}

// The block selects among places [first, end) of row r, into row `to` of `selection` and, if the
// indexer makes a pool, of `pool`. `first` starts one of the pool's blocks.
__device__ inline void SelectAmong(const Candidates& candidates, int64_t r, int first, int end,
                                   Matrix<ScoredIndex> selection, Matrix<ScoredIndex> pool,
                                   int64_t to) {
  const uint32_t* keys = candidates.keys.Row(r - candidates.first_row) + first;
  KeepBest(
      end - first, [&](int i) { return keys[i]; },
      [&](int i) { return candidates.IdAtPlace(r, first + i); }, selection.Row(to),
      static_cast<int>(selection.cols));
  if (candidates.indexer.pool != PoolUse::kMakes) return;

  const auto size = static_cast<int>(candidates.indexer.block_size);
  const int newest = (candidates.CountOf(r) - 1 - first) / size;
  const auto best_in = [&](int block) {
    if (block == newest) return OrderKey(-kRuledOut);  // It is always kept.
    uint32_t best = kAbsent;
#pragma unroll 4
    for (int i = block * size; i < (block + 1) * size; ++i) best = Max(best, keys[i]);
    return best;
  };
  KeepBest((end - first + size - 1) / size, best_in,
           [&](int block) { return first / size + block; }, pool.Row(to),
           static_cast<int>(pool.cols));
}

// The tuned candidate, for one pass. False, with nothing enqueued, if it does not take the shape.
// Unless it has `selected`, it has only scored. It is in shared_indexer.cu.
bool RunSharedIndexer(CudaBackend& gpu, const Candidates& candidates, Matrix<ScoredIndex> selection,
                      bool& selected);

}  // namespace ringlet::kernels::cuda
