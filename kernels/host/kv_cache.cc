#include "kernels/ops/rules/kv_cache.h"

#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/host/host_backend.h"
#include "quant/hadamard.h"

namespace ringlet::kernels {
namespace {

void NormHead(HostBackend& host, const RowRecipe& recipe, float* head) {
  const int64_t count = recipe.normed;
  const bool layer_norm = recipe.norm_bias.size > 0;
  if (layer_norm) {
    const float mean = std::accumulate(head, head + count, 0.0F) / static_cast<float>(count);
    for (float& value : std::span(head, count)) value -= mean;
  }
  host.Normalise(head, recipe.norm.data, recipe.epsilon, count, head);
  if (layer_norm) host.Combine(1, recipe.norm_bias.data, 1, head, count, head);
}

void PrepareRows(HostBackend& host, Matrix<float> x, const RowRecipe& recipe,
                 DeviceSpan<const TokenRow> rows) {
  const int64_t pairs = recipe.frequencies.size;
  host.ForEach(x.rows, [&](int64_t r) {
    std::array<float, quant::kMaxRowWidth> cos_sin;
    const TokenRow shifted{.position = rows[r].position + recipe.position_offset};
    host.RopeCosSin({&shifted, 1}, recipe.frequencies, recipe.rope_scale,
                    {cos_sin.data(), 1, 2 * pairs});
    for (float* head = x.Row(r); head < x.Row(r + 1); head += recipe.head_dim) {
      if (recipe.normed > 0) NormHead(host, recipe, head);
      for (int64_t i = 0; i < pairs; ++i) {
        const auto [first, second] = RopePairOf(recipe, i);
        const float cos = cos_sin[i];
        const float sin = recipe.inverse_rope ? -cos_sin[pairs + i] : cos_sin[pairs + i];
        std::tie(head[first], head[second]) = std::pair(head[first] * cos - head[second] * sin,
                                                        head[first] * sin + head[second] * cos);
      }
      if (recipe.hadamard) quant::Hadamard(head, recipe.head_dim);
      if (recipe.rounding.coded == 0) continue;
      std::array<std::byte, 4 * quant::kMaxRowWidth> packed;
      quant::PackRow(recipe.rounding, head, packed.data());
      host.Widen(recipe.rounding, packed.data(), head);
    }
  });
}

void QuantizeRows(HostBackend& host, Matrix<const float> x, const quant::RowFormat& format,
                  std::byte* packed) {
  host.ForEach(x.rows,
               [&](int64_t r) { quant::PackRow(format, x.Row(r), packed + r * format.bytes()); });
}

void DequantizeRows(HostBackend& host, const std::byte* packed, const quant::RowFormat& format,
                    Matrix<float> y) {
  host.ForEach(y.rows,
               [&](int64_t r) { host.Widen(format, packed + r * format.bytes(), y.Row(r)); });
}

void WriteWindow(HostBackend&, const SlidingWindow& recent, DeviceSpan<const TokenRow> rows) {
  const int64_t bytes = recent.format.bytes();
  for (int64_t r = 0; r < rows.size; ++r) {
    if (std::byte* place = WindowPlace(recent, rows, r))
      std::copy_n(recent.fresh + r * bytes, bytes, place);
  }
}

void CompressKv(HostBackend& host, const CompressorState& compressor,
                DeviceSpan<const TokenRow> rows, Matrix<float> y) {
  const int64_t ratio = compressor.ratio;
  host.ForEach(y.rows, [&](int64_t r) {
    float* pooled = y.Row(r);
    std::fill_n(pooled, y.cols, 0.0F);
    if (!EndsCompressedRow(rows[r], ratio)) return;
    const int64_t end = rows[r].position + 1;
    const auto for_items = [&](const auto& visit) {
      const int64_t reach = compressor.overlap ? 2 * ratio : ratio;
      for (int64_t t = std::max<int64_t>(0, end - reach); t < end; ++t) {
        const int64_t half = compressor.overlap && t >= end - ratio ? y.cols : 0;
        const auto row = [&](const SlidingWindow& recent) {
          return reinterpret_cast<const float*>(RecentRow(recent, rows, r, t)) + half;
        };
        const float* values = row(compressor.values);
        const float* gates = compressor.gates.format.width > 0 ? row(compressor.gates) : nullptr;
        const int64_t biased = t % ratio * compressor.gates.format.width + half;
        for (int64_t c = 0; c < y.cols; ++c) {
          visit(c, values[c],
                (gates != nullptr ? gates[c] : 0) +
                    (compressor.bias.size > 0 ? compressor.bias[biased + c] : 0));
        }
      }
    };
    std::array<float, quant::kMaxRowWidth> largest;
    std::array<float, quant::kMaxRowWidth> total{};
    largest.fill(-std::numeric_limits<float>::infinity());
    for_items([&](int64_t c, float, float gate) { largest[c] = std::max(largest[c], gate); });
    for_items([&](int64_t c, float value, float gate) {
      const float weight = std::exp(gate - largest[c]);
      total[c] += weight;
      pooled[c] += weight * value;
    });
    for (int64_t c = 0; c < y.cols; ++c) pooled[c] /= total[c];
  });
}

void WriteCompressedKv(HostBackend& host, Matrix<const float> x, DeviceSpan<const TokenRow> rows,
                       Matrix<const int32_t> pages, const CompressedKv& compressed) {
  host.ForEach(x.rows, [&](int64_t r) {
    if (!EndsCompressedRow(rows[r], compressed.ratio)) return;
    quant::PackRow(
        compressed.format, x.Row(r),
        CompressedRow(compressed, pages.Row(rows[r].slot), rows[r].position / compressed.ratio));
  });
}

void ExpandSelection(HostBackend& host, Matrix<const ScoredIndex> pools, int64_t pool_tokens,
                     DeviceSpan<const TokenRow> rows, Matrix<ScoredIndex> tokens) {
  host.ForEach(tokens.rows, [&](int64_t r) {
    const int count = SelectedCount(pools, r);
    for (int place = 0; place < tokens.cols; ++place) {
      tokens.Row(r)[place] = {.id =
                                  ExpandedToken(pools.Row(r), count, static_cast<int>(pool_tokens),
                                                rows[r].position, place)};
    }
  });
}

void CopySnapshot(HostBackend&, DeviceSpan<const SnapshotPiece> pieces, const SnapshotCopy& copy) {
  for (int64_t i = 0; IsDue(copy) && i < pieces.size; ++i) {
    const auto [to, from] = CopyOf(pieces[i], copy);
    std::copy_n(from, pieces[i].bytes, to);
  }
}

}  // namespace

void WriteKvRows(HostBackend& host, Matrix<const float> keys, Matrix<const float> values,
                 DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                 const KvCache& cache) {
  const quant::RowFormat& format = cache.format;
  host.ForEach(rows.size, [&](int64_t r) {
    for (int64_t head = 0; rows[r].slot != TokenRow::kNoSlot && head < cache.heads; ++head) {
      for (const int half : {0, 1}) {
        quant::PackRow(
            format, (half == 0 ? keys : values).Row(r) + head * format.width,
            KvRow(cache, pages.Row(rows[r].slot), head, half, rows[r].position, format.bytes()));
      }
    }
  });
}

void BindKvCache(HostBackend& host) {
  host.PrepareRows.Bind(PrepareRows, host);
  host.QuantizeRows.Bind(QuantizeRows, host);
  host.DequantizeRows.Bind(DequantizeRows, host);
  host.WriteWindow.Bind(WriteWindow, host);
  host.CompressKv.Bind(CompressKv, host);
  host.WriteCompressedKv.Bind(WriteCompressedKv, host);
  host.ExpandSelection.Bind(ExpandSelection, host);
  host.CopySnapshot.Bind(CopySnapshot, host);
}

}  // namespace ringlet::kernels
