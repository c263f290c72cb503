#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/head_block.h"
#include "kernels/ops/rules/kv_cache.h"

namespace ringlet::kernels {
namespace {

static_assert(kPageTokens <= kBlockOutputs, "one multiplication scores one page");

// One head of one page is two matrices of panels: keys [tokens, head_dim], which turn a query into
// scores, and values [head_dim, tokens], which turn probabilities into an output.
struct CachedPage {
  std::byte* keys;
  std::byte* values;
};

CachedPage PageOf(const KvCache& cache, int64_t page, int64_t head) {
  std::byte* keys =
      cache.data + (page * cache.heads + head) * kCpuLayout.kv_page_bytes(cache.format);
  return {keys, keys + kPageTokens * cache.format.width * BytesOf(cache.format.dtype)};
}

// Queries of one sequence that share a KV head. They go through the KV cache together, a page at a
// time, with an online softmax: no more than one page of scores ever exists.
class QueryBlock {
 public:
  QueryBlock(const Simd& simd, const KvCache& cache, int64_t head, float scale)
      : simd_(simd), cache_(cache), head_(head), scale_(scale) {}

  // `length` is how many tokens the query sees.
  void Add(const float* query, const int32_t* pages, int64_t length, float* output) {
    if (count_ == kBlockRows || pages != pages_) Flush();
    pages_ = pages;
    inputs_[count_] = query;
    queries_[count_++] = {output, length};
    std::fill_n(output, cache_.format.width, 0.0F);
  }

  void Flush() {
    const std::span queries(queries_.data(), count_);
    int64_t longest = 0;
    for (const Query& query : queries) longest = std::max(longest, query.length);
    for (int64_t start = 0; start < longest; start += kPageTokens) {
      Visit(start, std::min(kPageTokens, longest - start));
    }
    for (const Query& query : queries) {
      simd_.scale(1 / query.total, query.output, cache_.format.width, query.output);
    }
    count_ = 0;
  }

 private:
  struct Query {
    float* output;
    int64_t length;
    float largest = -std::numeric_limits<float>::infinity();  // Of the scores so far.
    float total = 0;                                          // Of their exponentials.
    float decay = 1;  // What the current page does to the weight of the earlier ones.
  };

  void Visit(int64_t start, int64_t tokens) {
    const CachedPage page = PageOf(cache_, pages_[start / kPageTokens], head_);
    alignas(64) std::array<float, kBlockRows * kBlockOutputs> scores;
    std::array<const float*, kBlockRows> probabilities;
    simd_.multiply(inputs_.data(), count_,
                   PanelsOf(page.keys, cache_.format.dtype, cache_.format.width, 0, tokens),
                   scores.data());
    for (int64_t q = 0; q < count_; ++q) {
      Query& query = queries_[q];
      float* row = &scores[q * kBlockOutputs];
      const int64_t visible = std::clamp<int64_t>(query.length - start, 0, tokens);
      const float largest = std::max(query.largest, simd_.max(row, visible));
      query.decay = largest == query.largest ? 1 : std::exp(scale_ * (query.largest - largest));
      query.total = query.total * query.decay + simd_.sum_exp(row, largest, scale_, visible, row);
      query.largest = largest;
      std::fill(row + visible, row + tokens, 0.0F);
      probabilities[q] = row;
    }

    alignas(64) std::array<float, kBlockRows * kBlockOutputs> mixed;
    for (int64_t first = 0; first < cache_.format.width; first += kBlockOutputs) {
      const int64_t channels = std::min(kBlockOutputs, cache_.format.width - first);
      Panels values = PanelsOf(page.values, cache_.format.dtype, kPageTokens, first, channels);
      values.size_k = tokens;  // The rest of the page is stale, and need not be finite.
      simd_.multiply(probabilities.data(), count_, values, mixed.data());
      for (int64_t q = 0; q < count_; ++q) {
        float* sum = queries_[q].output + first;
        simd_.combine(queries_[q].decay, sum, 1, &mixed[q * kBlockOutputs], channels, sum);
      }
    }
  }

  const Simd& simd_;
  const KvCache& cache_;
  int64_t head_;
  float scale_;
  const int32_t* pages_ = nullptr;
  int64_t count_ = 0;
  std::array<const float*, kBlockRows> inputs_;
  std::array<Query, kBlockRows> queries_;
};

// Panels hold only plain values, and cannot be read a token at a time.
bool LiesInRows(const KvCache& cache) { return cache.format.coded > 0 || cache.selection.cols > 0; }

void AttendToRows(CpuBackend& cpu, Matrix<const float> queries, const HeadLayout& heads,
                  float scale, DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                  const KvCache& cache, Matrix<float> y) {
  const int64_t width = cache.format.width;
  const int64_t bytes = cache.format.bytes();
  cpu.pool().For(rows.size * cache.heads, [&](int64_t task) {
    const int64_t r = task / cache.heads;
    const int64_t head = task % cache.heads;
    const Extent<QueryHeads> own = heads.OwnQueriesOf(head);
    const int32_t* table = pages.Row(rows[r].slot);
    for (int64_t first = own.begin; first < own.end; first += kBlockRows) {
      HeadBlock block(cpu.simd(), width, width, scale, queries.Row(r) + first * width,
                      std::min(kBlockRows, own.end - first), nullptr, y.Row(r) + first * width);
      ForKvTokens(cache, rows, r, [&](int position) {
        block.Add(cache.format, KvRow(cache, table, head, 0, position, bytes),
                  KvRow(cache, table, head, 1, position, bytes));
      });
      block.Finish();
    }
  });
}

void WriteKvCache(CpuBackend& cpu, Matrix<const float> keys, Matrix<const float> values,
                  DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                  const KvCache& cache) {
  if (LiesInRows(cache)) return WriteKvRows(cpu, keys, values, rows, pages, cache);
  cpu.ForRows(rows.size, [&](int64_t r) {
    if (rows[r].slot == TokenRow::kNoSlot) return;
    const int64_t token = rows[r].position % kPageTokens;
    const int32_t page = pages.Row(rows[r].slot)[rows[r].position / kPageTokens];
    for (int64_t head = 0; head < cache.heads; ++head) {
      const CachedPage to = PageOf(cache, page, head);
      for (int64_t i = 0; i < cache.format.width; ++i) {
        StoreElement(cache.format.dtype, to.keys,
                     PanelIndex(cache.format.dtype, cache.format.width, token, i),
                     keys.Row(r)[head * cache.format.width + i]);
        StoreElement(cache.format.dtype, to.values,
                     PanelIndex(cache.format.dtype, kPageTokens, i, token),
                     values.Row(r)[head * cache.format.width + i]);
      }
    }
  });
}

void PagedAttention(CpuBackend& cpu, Matrix<const float> queries, const HeadLayout& heads,
                    float scale, DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                    const KvCache& cache, Matrix<float> y) {
  if (LiesInRows(cache)) return AttendToRows(cpu, queries, heads, scale, rows, pages, cache, y);
  // A block's worth of rows to a task, unless that would leave threads idle.
  const int64_t band = std::max<int64_t>(
      1, std::min(kBlockRows / heads.group, rows.size * cache.heads / cpu.pool().threads()));
  cpu.pool().For(DivideUp(rows.size, band) * cache.heads, [&](int64_t task) {
    const int64_t head = task % cache.heads;
    const Extent<QueryHeads> own = heads.OwnQueriesOf(head);
    const int64_t first_row = task / cache.heads * band;
    QueryBlock block(cpu.simd(), cache, head, scale);
    for (int64_t r = first_row; r < std::min(rows.size, first_row + band); ++r) {
      for (int64_t h = own.begin; h < own.end; ++h) {
        const int64_t column = h * cache.format.width;
        block.Add(queries.Row(r) + column, pages.Row(rows[r].slot), rows[r].position + 1,
                  y.Row(r) + column);
      }
    }
    block.Flush();
  });
}

}  // namespace

void BindAttention(CpuBackend& cpu) {
  cpu.WriteKvCache.Bind(WriteKvCache, cpu);
  cpu.PagedAttention.Bind(PagedAttention, cpu);
}

}  // namespace ringlet::kernels
