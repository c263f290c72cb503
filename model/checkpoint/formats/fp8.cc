// Block FP8: E4M3 codes, times a scale for each block of a grid that starts at (0, 0).
#include <cmath>

#include <fmt/format.h>

#include "core/units.h"
#include "model/checkpoint/formats/nan.h"
#include "model/checkpoint/formats/random_part.h"
#include "quant/small_floats.h"

namespace ringlet::model {
namespace {

struct Block {
  int32_t rows;
  int32_t cols;
};

Shape GridShape(const Wanted& wanted, Block block) {
  Shape shape = wanted.WithCols(DivideUp(wanted.cols(), block.cols));
  shape.end()[-2] = DivideUp(shape.end()[-2], block.rows);
  return shape;
}

// Dividing the sizes by the grid's would give a wrong block for a ragged matrix.
Block BlockOf(const Wanted& wanted, const Shape& grid) {
  const quant::WeightFormat& announced = wanted.announced;
  const Block expected = announced.encoding == quant::Encoding::kFp8
                             ? Block{announced.block_rows, announced.block_cols}
                             : Block{128, 128};
  for (const Block block : {expected, {128, 128}, {32, 32}, {1, 32}}) {
    if (GridShape(wanted, block) == grid) return block;
  }
  return expected;
}

class Fp8 final : public StoredMatrix {
 public:
  Fp8(Catalogue& catalogue, const Wanted& wanted)
      : first_row_(wanted.first_row), cols_(wanted.cols()) {
    const std::string& name = wanted.name;
    const std::string scale =
        catalogue.FirstOf({name + "_scale_inv", wanted.Sibling(".scale"), name + "_scale"});
    if (scale.empty()) catalogue.Require(name + "_scale_inv", name);
    const StoredTensor& grid = *catalogue.Peek(scale);
    block_ = BlockOf(wanted, grid.shape);
    parts = {
        catalogue.Take(name, {"F8_E4M3"}, wanted.shape),
        catalogue.Take(scale, {"F32", "F8_E8M0", "U8", "BF16", "F16"}, GridShape(wanted, block_))};
    scale_type_ = DTypeNamed(grid.dtype);

    // Stacked matrices each have a grid of their own.
    const int64_t height = wanted.shape.end()[-2];
    row_in_grid_ = first_row_ / height * RoundUp(height, block_.rows) + first_row_ % height;
    // If the rows start inside a block, smaller blocks that repeat its scale line up with them.
    format = {.encoding = quant::Encoding::kFp8,
              .block_rows = static_cast<int32_t>(std::gcd(block_.rows, row_in_grid_)),
              .block_cols = block_.cols,
              .e8m0_scales = !scale_type_};
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    const quant::Plane codes = reader.Read(
        parts[0], {first_row_ + region.first_row, region.rows, region.first_col, region.cols},
        cols_);
    if (HasBitsAbove<uint8_t>(codes, quant::FloatToE4m3(quant::kLargestE4m3)))
      reader.Refuse(parts[0], kHasNan);
    return {format, region.rows, region.cols, codes, ReadScales(region, reader)};
  }

  std::vector<Region> PiecesOf(const Region& region) const override {
    return BandsOf(region, cols_);
  }

 private:
  quant::Plane ReadScales(const Region& region, PartReader& reader) const {
    const int64_t element = scale_type_ ? BytesOf(*scale_type_) : 1;
    const int64_t top = row_in_grid_ + region.first_row;
    const int64_t first = top / block_.rows;
    const int64_t rows = DivideUp(region.rows, format.block_rows);
    const int64_t cols = DivideUp(region.cols, block_.cols);
    const quant::Plane stored =
        reader.Read(parts[1],
                    {first, DivideUp(top + region.rows, block_.rows) - first,
                     region.first_col / block_.cols * element, cols * element},
                    DivideUp(cols_, block_.cols) * element);
    std::vector<float> scales(rows * cols);
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t from = (top + r * format.block_rows) / block_.rows - first;
      for (int64_t c = 0; c < cols; ++c) {
        float& scale = scales[r * cols + c];
        scale = scale_type_ ? LoadElement(*scale_type_, stored.Row(from), c)
                            : quant::kE8m0.of[stored.Bytes(from)[c]];
        if (!std::isfinite(scale)) reader.Refuse(parts[1], "has a scale that is not finite");
      }
    }
    return reader.Keep(std::move(scales), rows);
  }

  int64_t first_row_;
  int64_t cols_;
  int64_t row_in_grid_ = 0;
  Block block_ = {};
  std::optional<DType> scale_type_;  // Unset for E8M0.
};

}  // namespace

std::unique_ptr<StoredMatrix> FindFp8(Catalogue& catalogue, const Wanted& wanted) {
  const StoredTensor* codes = catalogue.Peek(wanted.name);
  if (codes == nullptr || !codes->dtype.starts_with("F8_")) return nullptr;
  return std::make_unique<Fp8>(catalogue, wanted);
}

std::vector<RandomPart> RandomFp8(const RandomMatrix& matrix) {
  constexpr uint8_t kBelowTwo = 0xBF;
  constexpr float kSpreadOfCodes = 0.6F;
  const Wanted& wanted = matrix.wanted;
  const quant::WeightFormat& format = wanted.announced;
  const Shape grid = GridShape(wanted, {format.block_rows, format.block_cols});
  const auto scale = [stream = Mix(matrix.stream, 1), spread = matrix.spread](int64_t i) {
    return spread / kSpreadOfCodes * (1 + Uniform(stream, i) / 2);
  };
  return {RandomBits(wanted.name, "F8_E4M3", wanted.shape, 1, matrix.stream, kBelowTwo),
          format.e8m0_scales
              ? PartOf<uint8_t>(wanted.Sibling(".scale"), "F8_E8M0", grid, 1,
                                [=](int64_t i) { return quant::CeilingToE8m0(0.7F * scale(i)); })
              : PartOf<float>(wanted.name + "_scale_inv", "F32", grid, 4, scale)};
}

}  // namespace ringlet::model
