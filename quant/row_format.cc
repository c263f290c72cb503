#include "quant/row_format.h"

namespace ringlet::quant {

void PackRow(const RowFormat& format, const float* values, std::byte* row) {
  auto* codes = reinterpret_cast<uint8_t*>(row);
  uint8_t* scales = codes + format.code_bytes();
  WithRowCode(format.code, [&]<class Code>(Code) {
    constexpr int64_t kPerByte = 8 / Code::kBits;
    for (int64_t first = 0; first < format.coded; first += format.block) {
      const int64_t end = std::min(format.coded, first + format.block);
      *scales = ScaleFor(format.code, values + first, end - first);
      const float scale = Code::Scale(*scales++);
      for (int64_t i = first; i < end; i += kPerByte) {
        uint8_t byte = Code::Encode(values[i] / scale);
        if (kPerByte == 2 && i + 1 < end) byte |= Code::Encode(values[i + 1] / scale) << 4;
        codes[i / kPerByte] = byte;
      }
    }
  });
  for (int64_t i = format.coded; i < format.width; ++i) {
    StoreElement(format.dtype, reinterpret_cast<std::byte*>(scales), i - format.coded, values[i]);
  }
}

void UnpackRow(const RowFormat& format, const std::byte* row, float* values) {
  const auto* codes = reinterpret_cast<const uint8_t*>(row);
  const uint8_t* scales = codes + format.code_bytes();
  WithRowCode(format.code, [&]<class Code>(Code) {
    for (int64_t first = 0; first < format.coded; first += format.block) {
      const float scale = Code::Scale(*scales++);
      for (int64_t i = first; i < std::min(format.coded, first + format.block); ++i) {
        const uint64_t bit = i * Code::kBits;
        values[i] = scale * Code::Decode(codes[bit / 8] >> bit % 8 & ((1 << Code::kBits) - 1));
      }
    }
  });
  for (int64_t i = format.coded; i < format.width; ++i) {
    values[i] =
        LoadElement(format.dtype, reinterpret_cast<const std::byte*>(scales), i - format.coded);
  }
}

}  // namespace ringlet::quant
