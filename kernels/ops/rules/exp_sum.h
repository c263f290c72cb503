#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/host_device.h"

namespace ringlet::kernels {

// The sum of exp(logit) over some cells of the vocabulary, with the same bits however those are
// shared out. A cell's sum is added, in fixed point, to a bin that its own largest logit chooses.
// Only the highest few bins are kept: the others cannot change a float. All zeros make an empty
// sum.
struct ExpSum {
  static constexpr int kBins = 5;
  static constexpr float kBinWidth = 8;
  static constexpr double kScale = 0x1p29;  // Leaves room for 2^22 tokens.

  // `relative` is the sum of exp(logit - largest) over a cell of up to kVocabularyUnit.
  RINGLET_HOST_DEVICE static ExpSum OfCell(float largest, float relative) {
    if (relative == 0) return {};
    if (!std::isfinite(largest) || !std::isfinite(relative)) return {.broken = 1};
    const float bin = std::floor(largest / kBinWidth);
    const double sum = relative * std::exp(double{largest} - bin * kBinWidth);
    return {bin, 0, {static_cast<int64_t>(sum * kScale)}};
  }

  constexpr bool empty() const { return bins[0] == 0; }

  // Renumbers the bins from `higher` down.
  constexpr void RaiseTo(float higher) {
    const float rise = higher - top;
    for (int step = 0; step < kBins && static_cast<float>(step) < rise; ++step) {
      for (int i = kBins - 1; i >= 0; --i) bins[i] = i == 0 ? 0 : bins[i - 1];
    }
    top = higher;
  }

  constexpr void Add(ExpSum other) {
    broken |= other.broken;
    if (other.empty()) return;
    if (empty() || other.top > top) RaiseTo(other.top);
    other.RaiseTo(top);
    for (int i = 0; i < kBins; ++i) bins[i] += other.bins[i];
  }

  // The logarithm of the sum is their sum. They are apart so that a large logit loses no precision.
  constexpr double base() const { return double{top} * kBinWidth; }
  RINGLET_HOST_DEVICE double LogAboveBase() const {
    if (broken != 0) return std::numeric_limits<double>::quiet_NaN();
    double total = 0;
    for (int i = kBins - 1; i >= 0; --i)
      total = total * std::exp(-double{kBinWidth}) + static_cast<double>(bins[i]);
    return std::log(total / kScale);
  }

  float top = 0;       // The number of bins[0]. The others follow downwards.
  int32_t broken = 0;  // Some logit is NaN or +infinity.
  int64_t bins[kBins] = {};
};

}  // namespace ringlet::kernels
