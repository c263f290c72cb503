#include "quant/row_format.h"

namespace ringlet::quant {
namespace {

using Code = RowFormat::Code;

float ScaleOf(Code code, uint8_t byte) {
  return (code == Code::kFineE2m1 ? kE4m3 : kE8m0).of[byte];
}

}  // namespace

void PackRow(const RowFormat& format, const float* values, std::byte* row) {
  auto* codes = reinterpret_cast<uint8_t*>(row);
  uint8_t* scales = codes + format.code_bytes();
  for (int64_t first = 0; first < format.coded; first += format.block) {
    const int64_t end = std::min(format.coded, first + format.block);
    *scales = ScaleFor(format.code, values + first, end - first);
    const float scale = ScaleOf(format.code, *scales++);
    if (format.code == Code::kE4m3) {
      for (int64_t i = first; i < end; ++i) codes[i] = FloatToE4m3(values[i] / scale);
      continue;
    }
    for (int64_t i = first; i < end; i += 2) {
      const uint8_t odd = i + 1 < end ? FloatToE2m1(values[i + 1] / scale) : 0;
      codes[i / 2] = FloatToE2m1(values[i] / scale) | odd << 4;
    }
  }
  for (int64_t i = format.coded; i < format.width; ++i) {
    StoreElement(format.dtype, reinterpret_cast<std::byte*>(scales), i - format.coded, values[i]);
  }
}

void UnpackRow(const RowFormat& format, const std::byte* row, float* values) {
  const auto* codes = reinterpret_cast<const uint8_t*>(row);
  const uint8_t* scales = codes + format.code_bytes();
  for (int64_t first = 0; first < format.coded; first += format.block) {
    const float scale = ScaleOf(format.code, *scales++);
    for (int64_t i = first; i < std::min(format.coded, first + format.block); ++i) {
      values[i] = scale * (format.code == Code::kE4m3 ? kE4m3.of[codes[i]] : E2m1At(codes, i));
    }
  }
  for (int64_t i = format.coded; i < format.width; ++i) {
    values[i] =
        LoadElement(format.dtype, reinterpret_cast<const std::byte*>(scales), i - format.coded);
  }
}

}  // namespace ringlet::quant
