// MLA, sparse attention and the indexer, over quantised KV rows. They dequantise a few rows at a
// time and use them for many heads, so any width and any number of heads work without padding.
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/head_block.h"
#include "kernels/ops/rules/kv_cache.h"

namespace ringlet::kernels {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The top-k of compressed KV rows that arrive by rising id, as a heap with the worst on top.
class TopKIndices {
 public:
  explicit TopKIndices(std::span<ScoredIndex> storage) : storage_(storage) {}

  void Offer(ScoredIndex scored) {
    if (count_ == storage_.size()) {
      if (count_ == 0 || scored.score <= storage_.front().score) return;
      std::pop_heap(storage_.begin(), storage_.begin() + count_--, Better);
    }
    storage_[count_++] = scored;
    std::push_heap(storage_.begin(), storage_.begin() + count_, Better);
  }

  void Finish() {
    std::ranges::sort(storage_.first(count_), {}, &ScoredIndex::id);
    std::ranges::fill(storage_.subspan(count_), ScoredIndex{});
  }

 private:
  static bool Better(ScoredIndex a, ScoredIndex b) {
    return a.score > b.score || (a.score == b.score && a.id < b.id);
  }

  std::span<ScoredIndex> storage_;
  size_t count_ = 0;
};

// One token's top-k selection, and its candidate pool if the layer makes one.
class Selector {
 public:
  Selector(const Simd& simd, const Indexer& indexer, int64_t row, const int32_t* pages,
           int64_t visible, std::span<ScoredIndex> selection)
      : simd_(simd),
        indexer_(indexer),
        row_(row),
        pages_(pages),
        visible_(visible),
        makes_pool_(indexer.pool == PoolUse::kMakes),
        must_score_(visible > std::ssize(selection) ||
                    (makes_pool_ && visible > indexer.blocks.cols * indexer.block_size)),
        tile_(simd, indexer.keys.format.width),
        compressed_(selection),
        blocks_(std::span(indexer.blocks.Row(row), makes_pool_ ? indexer.blocks.cols : 0)) {}

  void Consider(int64_t first, int64_t count) {
    for (int64_t id = first; id < std::min(visible_, first + count); ++id) {
      if (must_score_) tile_.Add(indexer_.keys.format, CompressedRow(indexer_.keys, pages_, id));
      ids_[waiting_++] = static_cast<int32_t>(id);
      if (waiting_ == RowTile::kRows) Flush();
    }
  }

  void Finish() {
    Flush();
    compressed_.Finish();
    blocks_.Finish();
  }

 private:
  void Flush() {
    std::array<float, RowTile::kRows> scores{};
    const int64_t heads = must_score_ ? indexer_.weights.cols : 0;
    for (int64_t first = 0; first < heads; first += kBlockRows) {
      alignas(64) std::array<float, kBlockRows * RowTile::kRows> by_head;
      const int64_t count = std::min(kBlockRows, heads - first);
      tile_.Score(indexer_.queries.Row(row_) + first * indexer_.keys.format.width, count,
                  by_head.data());
      for (int64_t h = 0; h < count; ++h) {
        simd_.add_positive(indexer_.weights.Row(row_)[first + h], &by_head[h * RowTile::kRows],
                           waiting_, scores.data());
      }
    }
    for (int64_t i = 0; i < waiting_; ++i) Offer({std::max(-kInfinity, scores[i]), ids_[i]});
    waiting_ = 0;
    tile_.Clear();
  }

  void Offer(ScoredIndex scored) {
    compressed_.Offer(scored);
    if (!makes_pool_) return;
    best_of_block_ = std::max(best_of_block_, scored.id + 1 == visible_ ? kInfinity : scored.score);
    if (scored.id + 1 < visible_ && (scored.id + 1) % indexer_.block_size != 0) return;
    blocks_.Offer({std::exchange(best_of_block_, -kInfinity),
                   static_cast<int32_t>(scored.id / indexer_.block_size)});
  }

  const Simd& simd_;
  const Indexer& indexer_;
  int64_t row_;
  const int32_t* pages_;
  int64_t visible_;
  bool makes_pool_;
  bool must_score_;  // Otherwise every compressed KV row fits in the top-k.
  RowTile tile_;
  std::array<int32_t, RowTile::kRows> ids_;
  int64_t waiting_ = 0;
  float best_of_block_ = -kInfinity;
  TopKIndices compressed_;
  TopKIndices blocks_;
};

void IndexerTopK(CpuBackend& cpu, const Indexer& indexer, DeviceSpan<const TokenRow> rows,
                 Matrix<const int32_t> pages, Matrix<ScoredIndex> selection) {
  cpu.pool().For(selection.rows, [&](int64_t r) {
    const int64_t visible = VisibleCompressedRows(indexer.keys, rows[r]);
    Selector selector(cpu.simd(), indexer, r, pages.Row(rows[r].slot), visible,
                      std::span(selection.Row(r), selection.cols));
    if (indexer.pool == PoolUse::kUses) {
      for (const ScoredIndex& block : std::span(indexer.blocks.Row(r), indexer.blocks.cols)) {
        if (block.id == ScoredIndex::kNone) break;
        selector.Consider(block.id * indexer.block_size, indexer.block_size);
      }
    } else {
      selector.Consider(0, visible);
    }
    selector.Finish();
  });
}

void MlaAttention(CpuBackend& cpu, Matrix<const float> queries, const MlaKv& attended,
                  DeviceSpan<const float> sinks, float scale, DeviceSpan<const TokenRow> rows,
                  Matrix<const int32_t> pages, Matrix<float> y) {
  const int64_t heads = queries.cols / attended.width;
  if (y.rows == 0 || heads == 0) return;
  // As few blocks as keep the threads busy, since each dequantises the rows again.
  const int64_t blocks =
      std::clamp(DivideUp(cpu.pool().threads(), y.rows), DivideUp(heads, kBlockRows), heads);
  cpu.pool().For(y.rows * blocks, [&](int64_t task) {
    const int64_t r = task / blocks;
    const int64_t first = heads * (task % blocks) / blocks;
    const int64_t end = heads * (task % blocks + 1) / blocks;
    HeadBlock block(cpu.simd(), attended.width, attended.value_width, scale,
                    queries.Row(r) + first * attended.width, end - first,
                    sinks.size > 0 ? &sinks[first] : nullptr,
                    y.Row(r) + first * attended.value_width);
    ForMlaKv(attended, rows, r, pages,
             [&](const quant::RowFormat& format, const std::byte* row) { block.Add(format, row); });
    block.Finish();
  });
}

}  // namespace

void BindMla(CpuBackend& cpu) {
  cpu.IndexerTopK.Bind(IndexerTopK, cpu);
  cpu.MlaAttention.Bind(MlaAttention, cpu);
}

}  // namespace ringlet::kernels
