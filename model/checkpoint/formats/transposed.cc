// A small matrix that is used the other way round from how it is stored.
#include "model/checkpoint/formats/format.h"

namespace ringlet::model {
namespace {

class Transposed final : public StoredMatrix {
 public:
  Transposed(std::unique_ptr<StoredMatrix> stored, const quant::WeightFormat& transposed,
             const quant::PlaneGrids& grids)
      : stored_(std::move(stored)), grids_(grids) {
    format = transposed;
    parts = stored_->parts;
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    const quant::PackedMatrix stored =
        stored_->Read({region.first_col, region.cols, region.first_row, region.rows}, reader);
    quant::PackedMatrix matrix{format, region.rows, region.cols};
    for (size_t i = 0; i < grids_.size(); ++i) {
      if (grids_[i].element == quant::Element::kNone) continue;
      matrix.*quant::kPlanes[i] =
          TransposePlane(stored.*quant::kPlanes[i], grids_[i].element_bytes(), reader);
    }
    return matrix;
  }

  std::vector<Region> PiecesOf(const Region& region) const override { return {region}; }

 private:
  std::unique_ptr<StoredMatrix> stored_;
  quant::PlaneGrids grids_;
};

// For a format that has no transpose.
class TransposedAsBf16 final : public StoredMatrix {
 public:
  TransposedAsBf16(std::unique_ptr<StoredMatrix> stored, const Wanted& wanted)
      : stored_(std::move(stored)), whole_{0, wanted.rows, 0, wanted.cols()} {
    format = {DType::kBf16};
    parts = stored_->parts;
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    const std::vector<float> values = quant::Unpack(stored_->Read(whole_, reader));
    std::vector<uint16_t> transposed(region.rows * region.cols);
    for (int64_t i = 0; i < std::ssize(transposed); ++i) {
      transposed[i] = FloatToBf16(values[(region.first_col + i % region.cols) * whole_.cols +
                                         region.first_row + i / region.cols]);
    }
    return {format, region.rows, region.cols, reader.Keep(std::move(transposed), region.rows)};
  }

  std::vector<Region> PiecesOf(const Region& region) const override { return {region}; }

 private:
  std::unique_ptr<StoredMatrix> stored_;
  Region whole_;
};

}  // namespace

quant::Plane TransposePlane(const quant::Plane& plane, int64_t element, PartReader& reader) {
  const int64_t cols = plane.row_bytes / element;
  std::vector<std::byte> transposed(plane.rows * plane.row_bytes);
  for (int64_t r = 0; r < plane.rows; ++r) {
    for (int64_t c = 0; c < cols; ++c) {
      std::memcpy(&transposed[(c * plane.rows + r) * element], plane.Row(r) + c * element, element);
    }
  }
  return reader.Keep(std::move(transposed), cols);
}

std::unique_ptr<StoredMatrix> FindTransposed(Catalogue& catalogue, const Wanted& wanted) {
  std::unique_ptr<StoredMatrix> stored = FindMatrix(catalogue, wanted);
  if (!stored) return nullptr;
  const std::optional format = quant::Transposed(stored->format);
  const std::optional grids = quant::TraitsOf(stored->format).grids;
  if (!format || !grids) return std::make_unique<TransposedAsBf16>(std::move(stored), wanted);
  return std::make_unique<Transposed>(std::move(stored), *format, *grids);
}

}  // namespace ringlet::model
