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
  if (!format || !grids) {
    catalogue.Refuse(stored->parts[0].name,
                     "must be transposed, which its format does not allow. Use a checkpoint in "
                     "which it is BF16, F16, F32 or FP8.");
  }
  return std::make_unique<Transposed>(std::move(stored), *format, *grids);
}

}  // namespace ringlet::model
