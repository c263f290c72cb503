#include "model/checkpoint/formats/fp8.h"

#include <cmath>

#include "core/units.h"
#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/formats/nan.h"
#include "model/checkpoint/formats/random_part.h"
#include "quant/small_floats.h"

namespace ringlet::model {
namespace {

// Empty if there is none.
std::string Fp8ScaleName(const Catalogue& catalogue, const Wanted& wanted) {
  // The shards of a table may have one between them.
  const std::string of_table =
      wanted.name.substr(0, wanted.name.rfind(".shard_")) + ".weight_scale";
  return catalogue.FirstOf(
      {wanted.name + "_scale_inv", wanted.Sibling(".scale"), wanted.name + "_scale", of_table});
}

class Fp8 final : public StoredMatrix {
 public:
  Fp8(Catalogue& catalogue, const Wanted& wanted, const quant::WeightFormat& stored,
      const Shape& scales)
      : first_row_(wanted.first_row),
        cols_(wanted.cols()),
        block_{stored.block_rows, stored.block_cols} {
    const std::string scale = Fp8ScaleName(catalogue, wanted);
    if (scale.empty()) catalogue.Require(wanted.name + "_scale_inv", wanted.name);
    parts = {catalogue.Take(wanted.name, {"F8_E4M3"}, wanted.shape),
             catalogue.Take(scale, {"F32", "F8_E8M0", "U8", "BF16", "F16"}, scales)};
    scale_type_ = DTypeNamed(catalogue.Peek(scale)->dtype);

    const int64_t height = wanted.shape.end()[-2];
    const bool one_scale = std::ranges::all_of(scales, [](int64_t size) { return size == 1; });
    row_in_grid_ =
        (one_scale ? 0 : first_row_ / height) * RoundUp(height, block_.rows) + first_row_ % height;
    format = stored;
    format.e8m0_scales = !scale_type_;
    // If the rows start inside a block, smaller blocks that repeat its scale line up with them.
    if (block_.rows != quant::kWholeAxis)
      format.block_rows = static_cast<int32_t>(std::gcd(block_.rows, row_in_grid_));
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
        if (!std::isfinite(scale)) reader.Refuse(parts[1], kScaleNotFinite);
      }
    }
    return reader.Keep(std::move(scales), rows);
  }

  int64_t first_row_;
  int64_t cols_;
  int64_t row_in_grid_ = 0;
  quant::CutUnits block_;
  std::optional<DType> scale_type_;  // Unset for E8M0.
};

}  // namespace

bool HasFp8Codes(const Catalogue& catalogue, const Wanted& wanted) {
  const StoredTensor* codes = catalogue.Peek(wanted.name);
  return codes != nullptr && codes->dtype.starts_with("F8_");
}

const Shape* Fp8ScaleShape(const Catalogue& catalogue, const Wanted& wanted) {
  if (!HasFp8Codes(catalogue, wanted)) return nullptr;
  const std::string name = Fp8ScaleName(catalogue, wanted);
  return name.empty() ? nullptr : &catalogue.Peek(name)->shape;
}

std::unique_ptr<StoredMatrix> TakeFp8(Catalogue& catalogue, const Wanted& wanted,
                                      const quant::WeightFormat& format, const Shape& scales) {
  return std::make_unique<Fp8>(catalogue, wanted, format, scales);
}

std::string CompressedFp8Strategy(const Config& quantization) {
  const Config weights = CompressedTensorsWeights(quantization);
  if (weights.Text({"type"}, "") != "float" || weights.Number("num_bits", 8) != 8) return "";
  return weights.Text({"strategy"}, "");
}

std::vector<RandomPart> RandomFp8(const RandomMatrix& matrix, const std::string& scale_name,
                                  const Shape& scales) {
  constexpr uint8_t kBelowTwo = 0xBF;
  constexpr float kSpreadOfCodes = 0.6F;
  const Wanted& wanted = matrix.wanted;
  const auto scale = [stream = Mix(matrix.stream, 1), spread = matrix.spread](int64_t i) {
    return spread / kSpreadOfCodes * (1 + Uniform(stream, i) / 2);
  };
  return {RandomBits(wanted.name, "F8_E4M3", wanted.shape, 1, matrix.stream, kBelowTwo),
          wanted.announced.e8m0_scales
              ? PartOf<uint8_t>(scale_name, "F8_E8M0", scales, 1,
                                [=](int64_t i) { return quant::CeilingToE8m0(0.7F * scale(i)); })
              : PartOf<float>(scale_name, "F32", scales, 4, scale)};
}

}  // namespace ringlet::model
