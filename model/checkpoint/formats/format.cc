#include "model/checkpoint/formats/format.h"

#include <algorithm>
#include <numeric>

#include "core/check.h"
#include "core/units.h"

namespace ringlet::model {

extern const CheckpointFormat kExl3Format;
extern const CheckpointFormat kNvfp4Format;
extern const CheckpointFormat kInt4Format;
extern const CheckpointFormat kMxfp4CsfFormat;
extern const CheckpointFormat kMxfp4Format;
extern const CheckpointFormat kTensorFp8Format;
extern const CheckpointFormat kChannelFp8Format;
extern const CheckpointFormat kBlockFp8Format;
extern const CheckpointFormat kPlainFormat;

std::span<const CheckpointFormat* const> CheckpointFormats() {
  static constexpr std::array kAll = {
      &kExl3Format,  // First, because its packs may leave a spare plain weight beside the trellis.
      &kNvfp4Format,    &kInt4Format,  // MXFP4 takes any packed codes that these leave.
      &kMxfp4CsfFormat, &kMxfp4Format, &kTensorFp8Format, &kChannelFp8Format,
      &kBlockFp8Format,  // It takes any FP8 that is left, and says what is wrong with that.
      &kPlainFormat,
  };
  static_assert(kAll.size() == static_cast<size_t>(quant::Encoding::kCount));
  return kAll;
}

const CheckpointFormat& CheckpointFormatOf(quant::Encoding encoding) {
  const std::span all = CheckpointFormats();
  const auto found = std::ranges::find(all, encoding, &CheckpointFormat::encoding);
  RINGLET_CHECK(found != all.end());
  return **found;
}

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
  for (const CheckpointFormat* format : CheckpointFormats()) {
    if (std::unique_ptr<StoredMatrix> matrix = format->find(catalogue, wanted)) return matrix;
  }
  return nullptr;
}

std::vector<RandomPart> RandomParts(const RandomMatrix& matrix) {
  return CheckpointFormatOf(matrix.wanted.announced.encoding).random_parts(matrix);
}

}  // namespace ringlet::model
