#include "kernels/check/random_matrix.h"

#include <cmath>

#include "core/random_floats.h"
#include "core/units.h"
#include "quant/small_floats.h"
#include "quant/trellis.h"

namespace ringlet::kernels {
namespace {

constexpr int64_t kBand = 128;

quant::Plane Band(quant::Plane plane, int64_t first, int64_t count) {
  return {plane.Row(first), std::min(count, plane.rows - first), plane.row_bytes, plane.pitch};
}

}  // namespace

RandomMatrix::RandomMatrix(const quant::WeightFormat& format, int64_t rows, int64_t cols,
                           uint64_t seed)
    : format_(format), rows_(rows), cols_(cols) {
  switch (format.encoding) {
    case quant::Encoding::kPlain:
      codes_.resize(rows * cols * BytesOf(format.dtype));
      for (int64_t i = 0; const float value : RandomFloats(seed, rows * cols)) {
        StoreElement(format.dtype, reinterpret_cast<std::byte*>(codes_.data()), i++, value);
      }
      break;
    case quant::Encoding::kFp8:
      RandomCodes(rows * cols, seed);
      for (uint8_t& code : codes_) code = std::isnan(quant::kE4m3.of[code]) ? code & 0x80 : code;
      scales_ = RandomFloats(
          seed, DivideUp(rows, format.block_rows) * DivideUp(cols, format.block_cols), 0.01F);
      break;
    case quant::Encoding::kMxfp4:
    case quant::Encoding::kMxfp4Csf:
      rows_ = RoundUp(rows, quant::UnitsOf(format).rows);
      cols_ = RoundUp(cols, quant::kMxGroup);
      RandomCodes(rows_ * cols_ / 2, seed);
      exponents_.resize(rows_ * cols_ / quant::kMxGroup);
      // Two scales, and a third for a few exceptions.
      for (size_t i = 0; i < exponents_.size(); ++i) exponents_[i] = 126 - Mix(~seed, i) % 33 / 16;
      if (format.encoding != quant::Encoding::kMxfp4Csf) break;
      plane_ = quant::CsfPlane::Compress(exponents_, rows_, cols_ / quant::kMxGroup);
      format_.exceptions += static_cast<int32_t>(plane_.exceptions.size());
      break;
    case quant::Encoding::kExl3:
      rows = RoundUp(rows, quant::kHadamardBlock);
      cols = RoundUp(cols, quant::kHadamardBlock);
      RandomCodes(rows * cols * format.half_bits / 16, seed);
      for (const float scale : RandomFloats(seed, rows + cols))
        halves_.push_back(FloatToF16(scale));
      break;
  }
}

void RandomMatrix::RandomCodes(int64_t bytes, uint64_t seed) {
  codes_.resize(bytes);
  for (int64_t i = 0; i < bytes; ++i) codes_[i] = Mix(seed, i);
}

Weight RandomMatrix::On(Backend& backend) const {
  const Weight weight = backend.AllocateWeight(format_, rows_, cols_);
  if (format_.encoding == quant::Encoding::kMxfp4Csf) {
    backend.WritePiece(
        weight, 0, 0,
        {format_, rows_, cols_, quant::Plane::Of<uint8_t>(codes_, rows_),
         quant::Plane::Of<uint8_t>(plane_.slabs), quant::Plane::Of<uint32_t>(plane_.exceptions)});
    return weight;
  }
  const bool by_columns = format_.encoding == quant::Encoding::kExl3;
  for (int64_t first = 0; first < (by_columns ? cols_ : rows_); first += kBand) {
    backend.WritePiece(weight, by_columns ? 0 : first, by_columns ? first : 0,
                       by_columns ? Columns(first) : Rows(first));
  }
  return weight;
}

quant::PackedMatrix RandomMatrix::Rows(int64_t first) const {
  const int64_t block = format_.block_rows;
  const quant::Plane scales = format_.encoding == quant::Encoding::kFp8
                                  ? quant::Plane::Of<float>(scales_, DivideUp(rows_, block))
                                  : quant::Plane::Of<uint8_t>(exponents_, rows_);
  return {format_, std::min(kBand, rows_ - first), cols_,
          Band(quant::Plane::Of<uint8_t>(codes_, rows_), first, kBand),
          Band(scales, first / block, kBand / block)};
}

quant::PackedMatrix RandomMatrix::Columns(int64_t first) const {
  const std::span<const uint16_t> halves(halves_);
  return {format_,
          rows_,
          std::min(kBand, cols_ - first),
          Band(quant::Plane::Of<uint8_t>(codes_,
                                         RoundUp(cols_, quant::kHadamardBlock) / quant::kTileSide),
               first / quant::kTileSide, kBand / quant::kTileSide),
          quant::Plane::Of(halves.last(RoundUp(rows_, quant::kHadamardBlock))),
          quant::Plane::Of(halves.subspan(first, kBand))};
}

}  // namespace ringlet::kernels
