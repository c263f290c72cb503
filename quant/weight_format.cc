#include "quant/weight_format.h"

#include <numeric>
#include <utility>

#include "quant/weights/all.h"

namespace ringlet::quant {

int64_t PlaneGrid::element_bytes() const {
  switch (element) {
    case Element::kF32:
      return 4;
    case Element::kBf16:
    case Element::kF16:
      return 2;
    case Element::kE4m3:
    case Element::kE8m0:
    case Element::kNibbles:
    case Element::kZeroPoint:
      return 1;
    case Element::kNone:
      break;
  }
  return 0;
}

int64_t BytesIn(const PlaneGrids& grids, int64_t rows, int64_t cols) {
  int64_t bytes = 0;
  for (const PlaneGrid& grid : grids) bytes += grid.rows(rows) * grid.row_bytes(cols);
  return bytes;
}

FormatTraits TraitsOf(const WeightFormat& format) {
  return WithFormat(format.encoding, [&]<class F>(F) {
    FormatTraits traits{F::kName, F::Units(format)};
    if constexpr (Elementwise<F>) traits.grids = F::Grids(format);
    return traits;
  });
}

int64_t StoredBytes(const WeightFormat& format, int64_t rows, int64_t cols) {
  return WithFormat(format.encoding, [&]<class F>(F) {
    if constexpr (requires { &F::StoredBytes; }) {
      return F::StoredBytes(format, rows, cols);
    } else {
      return BytesIn(F::Grids(format), rows, cols);
    }
  });
}

int64_t CellOf(const WeightFormat& format, int64_t stride) {
  return std::lcm(std::lcm(stride, kMxGroup), UnitsOf(format).cols);
}

std::optional<WeightFormat> Transposed(const WeightFormat& format) {
  std::optional<PlaneGrids> grids = TraitsOf(format).grids;
  if (!grids) return std::nullopt;
  for (PlaneGrid& grid : *grids) std::swap(grid.block_rows, grid.block_cols);
  WeightFormat transposed = format;
  std::swap(transposed.block_rows, transposed.block_cols);
  if (TraitsOf(transposed).grids != grids) return std::nullopt;
  return transposed;
}

std::optional<RowFormat> RowFormatOf(const WeightFormat& format, int64_t cols) {
  return WithFormat(format.encoding, [&]<class F>(F) -> std::optional<RowFormat> {
    if constexpr (requires { &F::AsRows; }) return F::AsRows(format, cols);
    return std::nullopt;
  });
}

std::vector<WeightFormat> Examples() {
  std::vector<WeightFormat> examples(static_cast<size_t>(Encoding::kCount));
  for (size_t i = 0; i < examples.size(); ++i)
    examples[i] = WithFormat(static_cast<Encoding>(i), []<class F>(F) { return F::kExample; });
  return examples;
}

}  // namespace ringlet::quant
