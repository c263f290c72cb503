#include "kernels/check/random_matrix.h"

#include <cmath>

#include "core/random_floats.h"
#include "core/units.h"
#include "quant/small_floats.h"
#include "quant/trellis.h"

namespace ringlet::kernels {
namespace {

constexpr int64_t kBand = 128;

using RandomPlane = std::vector<uint8_t>;

template <class Byte>
RandomPlane BytesFrom(int64_t count, const Byte& byte) {
  RandomPlane plane(count);
  for (int64_t i = 0; i < count; ++i) plane[i] = static_cast<uint8_t>(byte(i));
  return plane;
}

RandomPlane AnyBytes(int64_t count, uint64_t seed) {
  return BytesFrom(count, [&](int64_t i) { return Mix(seed, i); });
}

// `reach` is the largest magnitude, where the element leaves that open.
RandomPlane RandomElements(quant::Element element, int64_t count, uint64_t seed, float reach) {
  const auto floats = [&](DType dtype) {
    RandomPlane plane(count * BytesOf(dtype));
    for (int64_t i = 0; const float value : RandomFloats(seed, count, reach))
      StoreElement(dtype, reinterpret_cast<std::byte*>(plane.data()), i++, value);
    return plane;
  };
  switch (element) {
    case quant::Element::kF32:
      return floats(DType::kF32);
    case quant::Element::kBf16:
      return floats(DType::kBf16);
    case quant::Element::kF16:
      return floats(DType::kF16);
    case quant::Element::kE4m3:
      return BytesFrom(count, [&](int64_t i) {
        const auto code = static_cast<uint8_t>(Mix(seed, i));
        return std::isnan(quant::kE4m3.of[code]) ? code & 0x80 : code;
      });
    case quant::Element::kE8m0:  // Two scales, and a third for a few of CSF's exceptions.
      return BytesFrom(count, [&](int64_t i) { return 126 - Mix(~seed, i) % 33 / 16; });
    case quant::Element::kNibbles:
      return AnyBytes(count, seed);
    case quant::Element::kZeroPoint:
      return BytesFrom(count, [&](int64_t i) { return Mix(~seed, i) % 16; });
    case quant::Element::kNone:
      break;
  }
  return {};
}

// As in trained weights, most E4M3 scales are of one size. Otherwise a few groups would make the
// sum.
void EvenOut(RandomPlane& scales, uint64_t seed) {
  for (size_t i = 0; i < scales.size(); ++i) {
    if (Mix(~seed, i) % 8 != 0) scales[i] = 0x68 + scales[i] % 16;  // From 64 to 240.
  }
}

quant::Plane Band(const RandomPlane& bytes, int64_t rows, int64_t first, int64_t count) {
  const quant::Plane plane = quant::Plane::Of<uint8_t>(bytes, rows);
  return {plane.Row(first), std::min(count, rows - first), plane.row_bytes, plane.pitch};
}

}  // namespace

RandomMatrix::RandomMatrix(const quant::WeightFormat& format, int64_t rows, int64_t cols,
                           uint64_t seed)
    : format_(format), rows_(rows), cols_(cols) {
  if (const std::optional grids = quant::TraitsOf(format).grids) {
    FillGrids(*grids, seed);
  } else if (format.encoding == quant::Encoding::kMxfp4Csf) {
    FillCsf(seed);
  } else {
    RINGLET_CHECK(format.encoding == quant::Encoding::kExl3);
    FillExl3(seed);
  }
}

void RandomMatrix::FillGrids(const quant::PlaneGrids& grids, uint64_t seed) {
  // Only a format with a code to a byte can end inside a block.
  if (grids[0].block_cols > 1) cols_ = RoundUp(cols_, quant::UnitsOf(format_).cols);
  float reach = 1;
  for (size_t i = 0; i < grids.size(); ++i) {
    const quant::PlaneGrid& grid = grids[i];
    planes_[i] = RandomElements(grid.element, grid.rows(rows_) * DivideUp(cols_, grid.block_cols),
                                seed, reach);
    if (i > 0 && grid.element == quant::Element::kE4m3) EvenOut(planes_[i], seed);
    // A later scale makes up for large codes.
    if (grid.element == quant::Element::kE4m3) reach *= 0.01F;
    if (grid.element == quant::Element::kNibbles) reach *= 0.25F;
  }
  if (!format_.e8m0_scales || grids[1].element != quant::Element::kF32) return;
  auto* scales = reinterpret_cast<std::byte*>(planes_[1].data());
  for (int64_t i = 0; i < std::ssize(planes_[1]) / 4; ++i)
    StoreElement(DType::kF32, scales, i, std::ldexp(1.0F, -7 - static_cast<int>(Mix(seed, i) % 3)));
}

void RandomMatrix::FillCsf(uint64_t seed) {
  rows_ = RoundUp(rows_, quant::kCsfSlabRows);
  cols_ = RoundUp(cols_, quant::kMxGroup);
  const int64_t groups = cols_ / quant::kMxGroup;
  const quant::CsfPlane plane = quant::CsfPlane::Compress(
      RandomElements(quant::Element::kE8m0, rows_ * groups, seed, 1), rows_, groups);
  const quant::Plane exceptions = quant::Plane::Of<uint32_t>(plane.exceptions);
  planes_ = {AnyBytes(rows_ * cols_ / 2, seed), plane.slabs,
             RandomPlane(exceptions.Bytes(0), exceptions.Bytes(1))};
  format_.exceptions += static_cast<int32_t>(plane.exceptions.size());
}

void RandomMatrix::FillExl3(uint64_t seed) {
  const int64_t rows = RoundUp(rows_, quant::kHadamardBlock);
  const int64_t cols = RoundUp(cols_, quant::kHadamardBlock);
  planes_ = {AnyBytes(rows * cols * format_.half_bits / 16, seed),
             RandomElements(quant::Element::kF16, rows, ~seed, 1),
             RandomElements(quant::Element::kF16, cols, seed, 1)};
}

Weight RandomMatrix::On(Backend& backend, WeightKernel kernel) const {
  const Weight weight = backend.AllocateWeightFor(kernel, format_, rows_, cols_);
  if (const std::optional grids = quant::TraitsOf(format_).grids) {
    for (int64_t first = 0; first < rows_; first += kBand)
      backend.WritePiece(weight, first, 0, Rows(*grids, first));
  } else if (format_.encoding == quant::Encoding::kMxfp4Csf) {
    backend.WritePiece(
        weight, 0, 0,
        {format_, rows_, cols_, quant::Plane::Of<uint8_t>(planes_[0], rows_),
         quant::Plane::Of<uint8_t>(planes_[1]), quant::Plane::Of<uint8_t>(planes_[2])});
  } else {
    for (int64_t first = 0; first < cols_; first += kBand)
      backend.WritePiece(weight, 0, first, Exl3Columns(first));
  }
  return weight;
}

quant::PackedMatrix RandomMatrix::Rows(const quant::PlaneGrids& grids, int64_t first) const {
  quant::PackedMatrix piece{format_, std::min(kBand, rows_ - first), cols_};
  for (size_t i = 0; i < grids.size(); ++i) {
    const quant::PlaneGrid& grid = grids[i];
    if (grid.element == quant::Element::kNone) continue;
    piece.*quant::kPlanes[i] =
        Band(planes_[i], grid.rows(rows_), first / grid.block_rows, grid.rows(kBand));
  }
  return piece;
}

quant::PackedMatrix RandomMatrix::Exl3Columns(int64_t first) const {
  return {format_,
          rows_,
          std::min(kBand, cols_ - first),
          Band(planes_[0], RoundUp(cols_, quant::kHadamardBlock) / quant::kTileSide,
               first / quant::kTileSide, kBand / quant::kTileSide),
          quant::Plane::Of<uint8_t>(planes_[1]),
          quant::Plane::Of(std::span(planes_[2]).subspan(2 * first, 2 * kBand))};
}

std::vector<NamedFormat> FormatsToCheck() {
  std::vector<NamedFormat> formats(std::begin(kTypicalFormats), std::end(kTypicalFormats));
  for (const quant::WeightFormat& format : quant::Examples()) {
    if (FastestKernelFor(format.encoding) == WeightKernel::kGeneral)
      formats.push_back({quant::TraitsOf(format).name, format});
  }
  return formats;
}

}  // namespace ringlet::kernels
