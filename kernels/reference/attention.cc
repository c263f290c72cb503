#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "kernels/ops/rules/kv_cache.h"
#include "kernels/reference/reference_backend.h"

namespace ringlet::kernels {
namespace {

using Row = std::vector<float>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Row Unpacked(const quant::RowFormat& format, const std::byte* packed) {
  Row row(format.width);
  quant::UnpackRow(format, packed, row.data());
  return row;
}

double Dot(const Row& row, const float* x) {
  double sum = 0;
  for (size_t i = 0; i < row.size(); ++i) sum += double{row[i]} * x[i];
  return sum;
}

// `sink` is the attention sink: a score that has no value.
void AttendTo(const float* query, const std::vector<Row>& keys, const std::vector<Row>& values,
              float scale, double sink, std::span<float> y) {
  std::vector<double> scores;
  scores.reserve(keys.size() + 1);
  for (const Row& key : keys) scores.push_back(scale * Dot(key, query));
  scores.push_back(sink);
  const double largest = *std::max_element(scores.begin(), scores.end());
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - largest);
  for (size_t i = 0; i < y.size(); ++i) {
    double sum = 0;
    for (size_t t = 0; t < values.size(); ++t) sum += scores[t] * values[t][i];
    y[i] = static_cast<float>(sum / total);
  }
}

// `all` is by rising id.
void KeepBest(std::vector<ScoredIndex> all, std::span<ScoredIndex> kept) {
  std::ranges::stable_sort(all, std::greater(), &ScoredIndex::score);
  all.resize(std::min(all.size(), kept.size()));
  std::ranges::sort(all, {}, &ScoredIndex::id);
  all.resize(kept.size());
  std::ranges::copy(all, kept.begin());
}

void PagedAttention(ReferenceBackend&, Matrix<const float> queries, const HeadLayout& heads,
                    float scale, DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                    const KvCache& cache, Matrix<float> y) {
  const quant::RowFormat& format = cache.format;
  for (int64_t r = 0; r < rows.size; ++r) {
    for (int64_t h = 0; h < heads.queries.size(); ++h) {
      const int64_t kv_head = (heads.queries.begin + h) / heads.group - heads.kv.begin;
      const auto cached = [&](int half) {
        std::vector<Row> all;
        ForKvTokens(cache, rows, r, [&](int position) {
          all.push_back(Unpacked(format, KvRow(cache, pages.Row(rows[r].slot), kv_head, half,
                                               position, format.bytes())));
        });
        return all;
      };
      AttendTo(queries.Row(r) + h * format.width, cached(0), cached(1), scale, -kInfinity,
               std::span(y.Row(r) + h * format.width, format.width));
    }
  }
}

void IndexerTopK(ReferenceBackend&, const Indexer& indexer, DeviceSpan<const TokenRow> rows,
                 Matrix<const int32_t> pages, Matrix<ScoredIndex> selection) {
  const CompressedKv& keys = indexer.keys;
  for (int64_t r = 0; r < selection.rows; ++r) {
    const std::span pool(indexer.blocks.Row(r), indexer.blocks.cols);
    std::vector<ScoredIndex> compressed;
    std::vector<ScoredIndex> blocks;
    for (int32_t j = 0; j < VisibleCompressedRows(keys, rows[r]); ++j) {
      const auto block = static_cast<int32_t>(j / indexer.block_size);
      if (indexer.pool == PoolUse::kUses &&
          std::ranges::count(pool, block, &ScoredIndex::id) == 0) {
        continue;
      }
      const Row key = Unpacked(keys.format, CompressedRow(keys, pages.Row(rows[r].slot), j));
      double score = 0;
      for (int64_t h = 0; h < indexer.weights.cols; ++h) {
        score += indexer.weights.Row(r)[h] *
                 std::max(0.0, Dot(key, indexer.queries.Row(r) + h * keys.format.width));
      }
      compressed.push_back({std::max(-kInfinity, static_cast<float>(score)), j});
      if (j % indexer.block_size == 0) blocks.push_back({-kInfinity, block});
      blocks.back().score = std::max(blocks.back().score, compressed.back().score);
    }
    KeepBest(compressed, std::span(selection.Row(r), selection.cols));
    if (indexer.pool != PoolUse::kMakes) continue;
    if (!blocks.empty()) blocks.back().score = kInfinity;
    KeepBest(blocks, pool);
  }
}

void MlaAttention(ReferenceBackend&, Matrix<const float> queries, const MlaKv& attended,
                  DeviceSpan<const float> sinks, float scale, DeviceSpan<const TokenRow> rows,
                  Matrix<const int32_t> pages, Matrix<float> y) {
  for (int64_t r = 0; r < y.rows; ++r) {
    std::vector<Row> all;
    ForMlaKv(attended, rows, r, pages, [&](const quant::RowFormat& format, const std::byte* row) {
      all.push_back(Unpacked(format, row));
    });
    for (int64_t h = 0; h < queries.cols / attended.width; ++h) {
      AttendTo(queries.Row(r) + h * attended.width, all, all, scale,
               sinks.size > 0 ? sinks[h] : -kInfinity,
               std::span(y.Row(r) + h * attended.value_width, attended.value_width));
    }
  }
}

}  // namespace

void BindAttention(ReferenceBackend& host) {
  host.WriteKvCache.Bind(WriteKvRows, host);
  host.PagedAttention.Bind(PagedAttention, host);
  host.IndexerTopK.Bind(IndexerTopK, host);
  host.MlaAttention.Bind(MlaAttention, host);
}

}  // namespace ringlet::kernels
