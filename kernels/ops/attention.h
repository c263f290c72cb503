#pragma once

#include <cstdint>

#include "core/extent.h"
#include "kernels/ops/kv_cache.h"
#include "kernels/ops/op.h"
#include "kernels/ops/pool_use.h"

namespace ringlet::kernels {

// A rank's heads in one layer. Query head h reads KV head h / group, in the model's numbering.
struct HeadLayout {
  Extent<QueryHeads> queries;
  Extent<KvHeads> kv;
  int64_t group = 1;

  // Both are counted from the rank's first.
  constexpr Extent<QueryHeads> OwnQueriesOf(int64_t kv_head) const {
    const int64_t first = (kv.begin + kv_head) * group - queries.begin;
    return {first < 0 ? 0 : first, first + group < queries.size() ? first + group : queries.size()};
  }
};

// Scores compressed KV row j as the sum over the heads h of
// weights[h] * max(0, queries[h] . keys[j]).
struct Indexer {
  Matrix<const float> queries;  // [rows, heads * keys.format.width]
  Matrix<const float> weights;  // [rows, heads]
  CompressedKv keys;
  PoolUse pool = PoolUse::kNone;
  Matrix<ScoredIndex> blocks;  // [rows, blocks in the pool]
  int64_t block_size = 1;
};

// What MLA and sparse attention read: KV rows that all heads share. Each row is its own key, and
// its leading channels are its value.
struct MlaKv {
  int64_t width = 0;
  int64_t value_width = 0;
  int64_t window = 0;  // Rows of `recent`, the query's own among them.
  SlidingWindow recent;
  CompressedKv compressed;
  Matrix<const ScoredIndex> selection;  // Of `compressed`. With no columns, all that a query sees.
  int64_t block = 1;  // Rows come in blocks of this many, and each sees what its block's last does.

  constexpr int64_t Viewpoint(int64_t r) const { return r / block * block + block - 1; }
};

// What reads the KV cache. Each matrix has the first rows of the step, and `pages` is the block
// table.
struct AttentionOps : virtual OpTable {
  // Causal grouped-query attention of queries [rows, heads.queries.size() * head_dim]. The cache
  // already holds the rows themselves. y has the shape of the queries.
  Op<void(Matrix<const float> queries, const HeadLayout& heads, float scale,
          DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages, const KvCache& cache,
          Matrix<float> y)>
      PagedAttention{this, "PagedAttention"};

  // Selects each row's top-k, the lower id winning a tie and NaN counting as the worst. It needs no
  // memory that grows with the sequence. Scores in the results are unspecified, and the selection
  // does not depend on the thread count.
  Op<void(const Indexer& indexer, DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
          Matrix<ScoredIndex> selection)>
      IndexerTopK{this, "IndexerTopK"};

  // From a selection of pools of consecutive tokens to one of their tokens, and of those after the
  // last whole pool. `tokens` has (pools.cols + 1) * pool_tokens - 1 columns.
  Op<void(Matrix<const ScoredIndex> pools, int64_t pool_tokens, DeviceSpan<const TokenRow> rows,
          Matrix<ScoredIndex> tokens)>
      ExpandSelection{this, "ExpandSelection"};

  // Dense or sparse MLA of queries [rows, heads * width], into y [rows, heads * value_width].
  // `sinks` is empty, or has for each head a score that joins the softmax and has no value.
  Op<void(Matrix<const float> queries, const MlaKv& kv, DeviceSpan<const float> sinks, float scale,
          DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages, Matrix<float> y)>
      MlaAttention{this, "MlaAttention"};
};

}  // namespace ringlet::kernels
