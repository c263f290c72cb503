#include "model/checkpoint/formats/format.h"

#include <numeric>

#include "core/units.h"

namespace ringlet::model {

int64_t Wanted::all_rows() const {
  return std::accumulate(shape.begin(), shape.end() - 1, int64_t{1}, std::multiplies());
}

std::string Wanted::Sibling(std::string_view suffix) const {
  constexpr std::string_view kWeight = ".weight";
  return name.substr(0, name.size() - (name.ends_with(kWeight) ? kWeight.size() : 0))
      .append(suffix);
}

Shape Wanted::WithCols(int64_t count) const {
  Shape other = shape;
  other.back() = count;
  return other;
}

std::vector<Region> StoredMatrix::BandsOf(const Region& region, int64_t pitch) {
  constexpr int64_t kUnit = 128;
  const int64_t height = std::max(kUnit, kPieceBytes / pitch / kUnit * kUnit);
  std::vector<Region> bands;
  for (int64_t row = 0; row < region.rows; row += height) {
    bands.push_back({region.first_row + row, std::min(height, region.rows - row), region.first_col,
                     region.cols});
  }
  return bands;
}

std::unique_ptr<StoredMatrix> FindMatrix(Catalogue& catalogue, const Wanted& wanted) {
  // EXL3 is first, because its packs may leave a spare plain weight beside the trellis.
  for (const auto find : {FindExl3, FindMxfp4, FindFp8, FindPlain}) {
    if (std::unique_ptr<StoredMatrix> matrix = find(catalogue, wanted)) return matrix;
  }
  return nullptr;
}

std::vector<RandomPart> RandomParts(const RandomMatrix& matrix) {
  switch (matrix.wanted.announced.encoding) {
    case quant::Encoding::kFp8:
      return RandomFp8(matrix);
    case quant::Encoding::kMxfp4:
    case quant::Encoding::kMxfp4Csf:
      return RandomMxfp4(matrix);
    case quant::Encoding::kExl3:
      return RandomExl3(matrix);
    case quant::Encoding::kPlain:
      break;
  }
  return RandomPlain(matrix);
}

}  // namespace ringlet::model
