#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "core/units.h"
#include "kernels/cpu/simd.h"

// Attention over KV rows that lie anywhere, in any format.
namespace ringlet::kernels {

// Dequantised KV rows, few enough to stay in the L2 cache.
class RowTile {
 public:
  static constexpr int64_t kRows = 32;

  // A spare cache line between rows keeps them out of the same L2 sets.
  RowTile(const Simd& simd, int64_t width)
      : simd_(simd), width_(width), pitch_(RoundUp(width, kPanelRows) + kPanelRows) {}

  int64_t count() const { return count_; }
  void Clear() { count_ = 0; }

  void Add(const quant::RowFormat& format, const std::byte* packed) {
    float* row = &values_[count_++ * pitch_];
    simd_.unpack(format, packed, row);
    std::fill(row + width_, row + pitch_ - kPanelRows, 0.0F);
  }

  // scores[h * kRows + i] = head h . row i.
  void Score(const float* queries, int64_t heads, float* scores) const {
    simd_.dots({queries, heads, width_}, {values_.data(), count_, pitch_}, width_, scores, kRows);
  }

  // Some channels of the rows, as a matrix that takes a weight for each row.
  Panels Channels(int64_t first, int64_t channels) const {
    return {reinterpret_cast<const std::byte*>(&values_[first]),
            DType::kF32,
            DivideUp(channels, kPanelRows),
            count_,
            4 * kPanelRows,
            4 * pitch_};
  }

 private:
  const Simd& simd_;
  int64_t width_;
  int64_t pitch_;
  int64_t count_ = 0;
  alignas(64) std::array<float, kRows*(quant::kMaxRowWidth + kPanelRows)> values_;
};

// Up to kBlockRows heads of one token, with an online softmax.
class HeadBlock {
 public:
  HeadBlock(const Simd& simd, int64_t width, int64_t value_width, float scale, const float* queries,
            int64_t heads, const float* sinks, float* y)
      : simd_(simd),
        tile_(simd, width),
        value_width_(value_width),
        scale_(scale),
        queries_(queries),
        heads_(heads),
        y_(y) {
    std::fill_n(y, heads * value_width_, 0.0F);
    for (int64_t h = 0; h < heads; ++h) {
      largest_[h] = sinks != nullptr ? sinks[h] / scale : -std::numeric_limits<float>::infinity();
      total_[h] = sinks != nullptr ? 1 : 0;
    }
  }

  // Without `value`, the key's leading channels are the value.
  void Add(const quant::RowFormat& format, const std::byte* key, const std::byte* value = nullptr) {
    values_[tile_.count()] = value;
    format_ = &format;
    tile_.Add(format, key);
    if (tile_.count() == RowTile::kRows) Flush();
  }

  void Finish() {
    if (tile_.count() > 0) Flush();
    for (int64_t h = 0; h < heads_; ++h) {
      simd_.scale(1 / total_[h], y_ + h * value_width_, value_width_, y_ + h * value_width_);
    }
  }

 private:
  void Flush() {
    alignas(64) std::array<float, kBlockRows * RowTile::kRows> scores;
    std::array<const float*, kBlockRows> probabilities;
    std::array<float, kBlockRows> decay;
    tile_.Score(queries_, heads_, scores.data());
    for (int64_t h = 0; h < heads_; ++h) {
      float* row = &scores[h * RowTile::kRows];
      const float largest = std::max(largest_[h], simd_.max(row, tile_.count()));
      decay[h] = largest == largest_[h] ? 1 : std::exp(scale_ * (largest_[h] - largest));
      total_[h] = total_[h] * decay[h] + simd_.sum_exp(row, largest, scale_, tile_.count(), row);
      largest_[h] = largest;
      probabilities[h] = row;
    }
    if (values_.front() != nullptr) {
      const std::span values = std::span(values_).first(tile_.count());
      tile_.Clear();
      for (const std::byte* value : values) tile_.Add(*format_, value);
    }
    alignas(64) std::array<float, kBlockRows * kBlockOutputs> mixed;
    for (int64_t first = 0; first < value_width_; first += kBlockOutputs) {
      const int64_t channels = std::min(kBlockOutputs, value_width_ - first);
      simd_.multiply(probabilities.data(), heads_, tile_.Channels(first, channels), mixed.data());
      for (int64_t h = 0; h < heads_; ++h) {
        float* sum = y_ + h * value_width_ + first;
        simd_.combine(decay[h], sum, 1, &mixed[h * kBlockOutputs], channels, sum);
      }
    }
    tile_.Clear();
  }

  const Simd& simd_;
  RowTile tile_;
  std::array<const std::byte*, RowTile::kRows> values_;
  const quant::RowFormat* format_ = nullptr;  // Of those.
  int64_t value_width_;
  float scale_;
  const float* queries_;
  int64_t heads_;
  float* y_;
  std::array<float, kBlockRows> largest_;  // Of the scores so far, before `scale_`.
  std::array<float, kBlockRows> total_;
};

}  // namespace ringlet::kernels
