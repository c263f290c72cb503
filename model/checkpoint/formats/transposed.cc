// A small matrix that is used the other way round from how it is stored.
#include "model/checkpoint/formats/format.h"

namespace ringlet::model {
namespace {

quant::Plane Transpose(const quant::Plane& plane, int64_t element, PartReader& reader) {
  const int64_t cols = plane.row_bytes / element;
  std::vector<std::byte> transposed(plane.rows * plane.row_bytes);
  for (int64_t r = 0; r < plane.rows; ++r) {
    for (int64_t c = 0; c < cols; ++c) {
      std::memcpy(&transposed[(c * plane.rows + r) * element], plane.Row(r) + c * element, element);
    }
  }
  return reader.Keep(std::move(transposed), cols);
}

class Transposed final : public StoredMatrix {
 public:
  explicit Transposed(std::unique_ptr<StoredMatrix> stored) : stored_(std::move(stored)) {
    format = stored_->format;
    std::swap(format.block_rows, format.block_cols);
    parts = stored_->parts;
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    const quant::PackedMatrix stored =
        stored_->Read({region.first_col, region.cols, region.first_row, region.rows}, reader);
    const int64_t element = format.encoding == quant::Encoding::kFp8 ? 1 : BytesOf(format.dtype);
    return {format, region.rows, region.cols, Transpose(stored.codes, element, reader),
            Transpose(stored.scales, 4, reader)};
  }

  std::vector<Region> PiecesOf(const Region& region) const override { return {region}; }

 private:
  std::unique_ptr<StoredMatrix> stored_;
};

}  // namespace

std::unique_ptr<StoredMatrix> FindTransposed(Catalogue& catalogue, const Wanted& wanted) {
  std::unique_ptr<StoredMatrix> stored = FindMatrix(catalogue, wanted);
  if (!stored) return nullptr;
  if (stored->format.encoding != quant::Encoding::kPlain &&
      stored->format.encoding != quant::Encoding::kFp8) {
    catalogue.Refuse(stored->parts[0].name,
                     "must be transposed, which its format does not allow. Use a checkpoint in "
                     "which it is BF16, F16, F32 or FP8.");
  }
  return std::make_unique<Transposed>(std::move(stored));
}

}  // namespace ringlet::model
