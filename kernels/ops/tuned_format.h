#pragma once

#include <cstdint>

#include "core/tiles.h"
#include "kernels/ops/views.h"

namespace ringlet::kernels {

// The weight formats for which a GPU has more than the general kernel.
enum class TunedFormat : uint8_t {
  kBf16,
  kMxFp8,     // Block FP8 whose scales are powers of two.
  kBlockFp8,  // With any scales, each for 128 inputs.
  kMxfp4,
  kMxfp4Csf,
  kNvfp4,
  kExl3,  // Only in prefill.
  kNone,
};

constexpr TunedFormat TunedFormatOf(const Weight& weight) {
  const quant::WeightFormat& format = weight.format;
  switch (weight.kernel) {
    case WeightKernel::kPlain:
      return format.dtype == DType::kBf16 ? TunedFormat::kBf16 : TunedFormat::kNone;
    case WeightKernel::kFp8:
      if (format.block_rows < kPanelRows || format.block_cols < quant::kMxGroup) break;
      if (format.e8m0_scales) return TunedFormat::kMxFp8;
      return format.block_cols == 128 ? TunedFormat::kBlockFp8 : TunedFormat::kNone;
    case WeightKernel::kMxfp4:
      return TunedFormat::kMxfp4;
    case WeightKernel::kMxfp4Csf:
      return TunedFormat::kMxfp4Csf;
    case WeightKernel::kNvfp4:
      return TunedFormat::kNvfp4;
    case WeightKernel::kExl3:
      return TunedFormat::kExl3;
    case WeightKernel::kGeneral:
      break;
  }
  return TunedFormat::kNone;
}

// What the host knows of a table of matrices on the device: where each format lies in it.
class TableFormats {
 public:
  // It holds every entry of one format, and perhaps others.
  struct Range {
    int first = 0;
    int end = 0;
  };

  // Entries come in order.
  constexpr void Add(int entry, TunedFormat format) {
    Range& range = ranges_[static_cast<int>(format)];
    range = {range.end == 0 ? entry : range.first, entry + 1};
  }

  constexpr Range RangeOf(TunedFormat format) const { return ranges_[static_cast<int>(format)]; }
  constexpr bool Has(TunedFormat format) const { return RangeOf(format).end > 0; }

 private:
  Range ranges_[static_cast<int>(TunedFormat::kNone) + 1];
};

}  // namespace ringlet::kernels
