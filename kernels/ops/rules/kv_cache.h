#pragma once

#include "core/tiles.h"
#include "kernels/ops/attention.h"

// Where every back end finds a row of a sliding window or of the compressed KV. Divisions are
// in 32 bits, since a GPU makes a call for a wider one.
namespace ringlet::kernels {

struct RopePair {
  int64_t first, second;
};

constexpr RopePair RopePairOf(const RowRecipe& recipe, int64_t pair) {
  const int64_t pairs = recipe.frequencies.size;
  if (recipe.pairs == RowRecipe::Pairs::kFirstHalves) return {pair, pairs + pair};
  const int64_t start =
      recipe.pairs == RowRecipe::Pairs::kLastAdjacent ? recipe.head_dim - 2 * pairs : 0;
  return {start + 2 * pair, start + 2 * pair + 1};
}

// The row at `position` of the sequence that rows[r] belongs to. `bytes` is the format's, for a
// caller that has worked that out.
constexpr const std::byte* RecentRow(const SlidingWindow& recent, DeviceSpan<const TokenRow> rows,
                                     int64_t r, int64_t position, int64_t bytes) {
  const int64_t fresh = r - (rows[r].position - position);
  if (fresh >= 0 && rows[fresh].slot == rows[r].slot) return recent.fresh + fresh * bytes;
  const int32_t place = static_cast<int32_t>(position) % static_cast<int32_t>(recent.kept);
  return recent.windows + (rows[r].slot * recent.kept + place) * bytes;
}
constexpr const std::byte* RecentRow(const SlidingWindow& recent, DeviceSpan<const TokenRow> rows,
                                     int64_t r, int64_t position) {
  return RecentRow(recent, rows, r, position, recent.format.bytes());
}

constexpr std::byte* CompressedRow(const CompressedKv& compressed, const int32_t* pages, int64_t id,
                                   int64_t bytes) {
  constexpr auto kTokens = static_cast<uint32_t>(kPageTokens);
  const auto ratio = static_cast<uint32_t>(compressed.ratio);
  const uint32_t maker = (static_cast<uint32_t>(id) + 1) * ratio - 1;
  const int64_t place =
      int64_t{pages[maker / kTokens]} * CompressedRowsPerPage(ratio) + maker % kTokens / ratio;
  return compressed.data + place * bytes;
}
constexpr std::byte* CompressedRow(const CompressedKv& compressed, const int32_t* pages,
                                   int64_t id) {
  return CompressedRow(compressed, pages, id, compressed.format.bytes());
}

constexpr int64_t VisibleCompressedRows(const CompressedKv& compressed, const TokenRow& row) {
  return compressed.ratio == 0 ? 0 : (row.position + 1) / static_cast<int32_t>(compressed.ratio);
}

// That any sequence can have.
constexpr int64_t MostCompressedRows(const CompressedKv& compressed, Matrix<const int32_t> pages) {
  return compressed.ratio == 0 ? 0 : pages.cols * kPageTokens / compressed.ratio;
}

constexpr bool EndsCompressedRow(const TokenRow& row, int64_t ratio) {
  return (row.position + 1) % ratio == 0 && row.slot != TokenRow::kNoSlot;
}

// Where rows[r] belongs in the sliding window, or null if a later row of the step would replace it.
constexpr std::byte* WindowPlace(const SlidingWindow& recent, DeviceSpan<const TokenRow> rows,
                                 int64_t r) {
  const int64_t successor = r + recent.kept;
  if (rows[r].slot == TokenRow::kNoSlot) return nullptr;
  if (successor < rows.size && rows[successor].slot == rows[r].slot) return nullptr;
  return recent.windows +
         (rows[r].slot * recent.kept + rows[r].position % recent.kept) * recent.format.bytes();
}

struct PieceCopy {
  std::byte* to;
  const std::byte* from;
};

constexpr bool IsDue(const SnapshotCopy& copy) {
  return copy.length == nullptr || *copy.length == copy.at_length;
}

constexpr PieceCopy CopyOf(const SnapshotPiece& piece, const SnapshotCopy& copy) {
  std::byte* in_slot = piece.in_first_slot + copy.slot * piece.slot_stride;
  std::byte* in_page = piece.in_first_page + copy.pages[piece.page] * piece.page_stride;
  return copy.restore ? PieceCopy{in_slot, in_page} : PieceCopy{in_page, in_slot};
}

// The places of a selection's row that come before its padding.
constexpr int SelectedCount(Matrix<const ScoredIndex> selection, int64_t r) {
  int selected = 0;
  for (auto end = static_cast<int>(selection.cols); selected < end;) {
    const int middle = (selected + end) / 2;
    if (selection.Row(r)[middle].id == ScoredIndex::kNone) {
      end = middle;
    } else {
      selected = middle + 1;
    }
  }
  return selected;
}

// The token at one place of ExpandSelection's result, for a row that has selected `count` pools.
constexpr int32_t ExpandedToken(const ScoredIndex* pools, int count, int pool_tokens,
                                int32_t position, int place) {
  const int pooled = count * pool_tokens;
  if (place < pooled) return pools[place / pool_tokens].id * pool_tokens + place % pool_tokens;
  const int32_t token = (position + 1) / pool_tokens * pool_tokens + place - pooled;
  return token <= position ? token : ScoredIndex::kNone;
}

// In a KV cache that is [page][head][key or value][token], in rows of `bytes`.
constexpr std::byte* KvRow(const KvCache& cache, const int32_t* pages, int64_t head, int half,
                           int position, int64_t bytes) {
  constexpr auto kTokens = static_cast<int>(kPageTokens);
  const int64_t run = (pages[position / kTokens] * cache.heads + head) * 2 + half;
  return cache.data + (run * kTokens + position % kTokens) * bytes;
}

// Calls visit(position) for each token that rows[r] attends to, in order.
template <class Visit>
void ForKvTokens(const KvCache& cache, DeviceSpan<const TokenRow> rows, int64_t r,
                 const Visit& visit) {
  const bool selected = cache.selection.cols > 0;
  const int count = selected ? SelectedCount(cache.selection, r) : rows[r].position + 1;
  for (int i = 0; i < count; ++i) visit(selected ? cache.selection.Row(r)[i].id : i);
}

// Calls visit(format, row) for each row that rows[r] attends to, in one fixed order.
template <class Visit>
void ForMlaKv(const MlaKv& attended, DeviceSpan<const TokenRow> rows, int64_t r,
              Matrix<const int32_t> pages, const Visit& visit) {
  r = attended.Viewpoint(r);
  const int64_t end = rows[r].position + 1;
  for (int64_t position = std::max<int64_t>(0, end - attended.window); position < end; ++position) {
    visit(attended.recent.format, RecentRow(attended.recent, rows, r, position));
  }
  const bool selected = attended.selection.cols > 0;
  const int64_t count =
      selected ? attended.selection.cols : VisibleCompressedRows(attended.compressed, rows[r]);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t id = selected ? attended.selection.Row(r)[i].id : i;
    if (id == ScoredIndex::kNone) break;
    visit(attended.compressed.format,
          CompressedRow(attended.compressed, pages.Row(rows[r].slot), id));
  }
}

}  // namespace ringlet::kernels
