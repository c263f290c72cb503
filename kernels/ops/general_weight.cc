#include "kernels/ops/general_weight.h"

#include <algorithm>

#include "core/check.h"
#include "quant/weights/all.h"

namespace ringlet::kernels {
namespace {

template <int... kIndex>
constexpr bool EachHasAKernel(std::integer_sequence<int, kIndex...>) {
  return ((quant::Elementwise<quant::Format<static_cast<quant::Encoding>(kIndex)>> ||
           FastestKernelFor(static_cast<quant::Encoding>(kIndex)) != WeightKernel::kGeneral) &&
          ...);
}
static_assert(
    EachHasAKernel(std::make_integer_sequence<int, static_cast<int>(quant::Encoding::kCount)>()),
    "a format without At needs a WeightKernel of its own");

struct GeneralLayout {
  GeneralLayout(const quant::WeightFormat& format, int64_t rows, int64_t cols) {
    const quant::FormatTraits traits = quant::TraitsOf(format);
    RINGLET_CHECK(traits.grids.has_value());
    grids = *traits.grids;
    for (size_t i = 0; i < grids.size(); ++i) {
      offsets[i] = RoundUp(bytes, 16);
      bytes = offsets[i] + grids[i].rows(rows) * grids[i].row_bytes(cols);
    }
  }

  quant::PlaneGrids grids;
  std::array<int64_t, quant::kPlanes.size()> offsets{};
  int64_t bytes = sizeof(quant::PackedMatrix);
};

}  // namespace

int64_t GeneralWeightBytes(const quant::WeightFormat& format, int64_t rows, int64_t cols) {
  return GeneralLayout(format, rows, cols).bytes;
}

void WriteGeneralPiece(const Weight& weight, int64_t first_row, const quant::PackedMatrix& piece,
                       FunctionRef<void(std::byte*, const void*, int64_t)> copy) {
  RINGLET_CHECK(piece.cols == weight.cols);
  const GeneralLayout layout(weight.format, weight.rows, weight.cols);
  quant::PackedMatrix whole{weight.format, weight.rows, weight.cols};
  for (size_t i = 0; i < quant::kPlanes.size(); ++i) {
    const quant::PlaneGrid& grid = layout.grids[i];
    const int64_t pitch = grid.row_bytes(weight.cols);
    std::byte* plane = weight.data + layout.offsets[i];
    whole.*quant::kPlanes[i] = {plane, grid.rows(weight.rows), pitch, pitch};
    // Every piece carries the scales that span all rows, and the first writes them.
    if (pitch == 0 || first_row % grid.block_rows != 0) continue;
    std::vector<std::byte> bytes(grid.rows(piece.rows) * pitch);
    for (int64_t r = 0; r < grid.rows(piece.rows); ++r) {
      std::copy_n((piece.*quant::kPlanes[i]).Row(r), pitch, &bytes[r * pitch]);
    }
    copy(plane + grid.rows(first_row) * pitch, bytes.data(), std::ssize(bytes));
  }
  if (first_row == 0) copy(weight.data, &whole, sizeof whole);
}

}  // namespace ringlet::kernels
