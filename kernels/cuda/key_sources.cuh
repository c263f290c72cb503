#pragma once

#include "kernels/cuda/row_tiles.cuh"
#include "kernels/ops/rules/kv_cache.h"

// What attention runs over. A source gives each row of the step a list of keys and values for each
// group of heads, by these members:
//   kSharedByRows    if SharesKeys(), a row's list starts with that of its sequence's row before
//   kSeparateValues  otherwise a key's leading channels are its value
//   HeadsOf(group)   this rank's heads, counted from its first
//   KeysOf(r)        a list, with `count`, Key(group, i), CodecOf(i), and ValueOf a key
namespace ringlet::kernels::cuda {

// Grouped-query attention. The KV cache is [page][head][key or value][token][channel].
struct PagedHeads {
  static constexpr bool kSharedByRows = true;
  static constexpr bool kSeparateValues = true;

  struct List {
    __device__ RowRef Key(int head, int i) const {
      return {&source.codec, source.At(table, head, 0, selected != nullptr ? selected[i].id : i)};
    }
    __device__ RowCodec CodecOf(int) const { return source.codec; }
    __device__ static RowRef ValueOf(RowRef key) {
      return {key.codec, key.bytes + kPageTokens * key.codec->bytes};
    }

    const PagedHeads& source;
    const int32_t* table;
    int count;
    const ScoredIndex* selected = nullptr;
  };

  __device__ List KeysOf(int64_t r) const {
    if (SharesKeys()) return {*this, pages.Row(rows[r].slot), rows[r].position + 1};
    return {*this, pages.Row(rows[r].slot), SelectedCount(cache.selection, r),
            cache.selection.Row(r)};
  }

  __device__ bool SharesKeys() const { return cache.selection.cols == 0; }

  __device__ Extent<QueryHeads> HeadsOf(int group) const { return heads.OwnQueriesOf(group); }

  __device__ std::byte* At(const int32_t* table, int head, int half, int position) const {
    return KvRow(cache, table, head, half, position, codec.bytes);
  }

  DeviceSpan<const TokenRow> rows;
  Matrix<const int32_t> pages;
  KvCache cache;
  RowCodec codec;
  HeadLayout heads;
};

// MLA and sparse attention: a sliding window, then the selected compressed KV rows or all of them.
struct SharedRows {
  static constexpr bool kSharedByRows = false;
  static constexpr bool kSeparateValues = false;

  struct List {
    __device__ RowRef Key(int, int i) const {
      const MlaKv& attended = source.attended;
      const TokenRow& row = source.rows[r];
      if (i < recent)
        return {&source.recent_codec,
                RecentRow(attended.recent, source.rows, r, row.position + 1 - recent + i,
                          source.recent_codec.bytes)};
      const int id =
          attended.selection.cols > 0 ? attended.selection.Row(r)[i - recent].id : i - recent;
      return {&source.compressed_codec,
              CompressedRow(attended.compressed, source.pages.Row(row.slot), id,
                            source.compressed_codec.bytes)};
    }
    __device__ RowCodec CodecOf(int i) const {
      return i < recent ? source.recent_codec : source.compressed_codec;
    }
    __device__ static RowRef ValueOf(RowRef key) { return key; }

    const SharedRows& source;
    int64_t r;
    int recent;
    int count;
  };

  __device__ List KeysOf(int64_t r) const {
    r = attended.Viewpoint(r);
    const int recent = Min(rows[r].position + 1, static_cast<int>(attended.window));
    if (attended.selection.cols == 0)
      return {*this, r, recent,
              recent + static_cast<int>(VisibleCompressedRows(attended.compressed, rows[r]))};
    return {*this, r, recent, recent + SelectedCount(attended.selection, r)};
  }

  __device__ Extent<QueryHeads> HeadsOf(int) const { return {0, heads}; }

  DeviceSpan<const TokenRow> rows;
  Matrix<const int32_t> pages;
  MlaKv attended;
  RowCodec recent_codec;
  RowCodec compressed_codec;
  int64_t heads;
};

}  // namespace ringlet::kernels::cuda
