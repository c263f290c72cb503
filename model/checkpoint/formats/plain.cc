// BF16, F16 and F32.
#include <cmath>

#include "model/checkpoint/formats/nan.h"
#include "model/checkpoint/formats/random_part.h"

namespace ringlet::model {
namespace {

class Plain final : public StoredMatrix {
 public:
  Plain(Catalogue& catalogue, const Wanted& wanted)
      : first_row_(wanted.first_row), cols_(wanted.cols()) {
    parts = {catalogue.Take(wanted.name, {"BF16", "F16", "F32"}, wanted.shape)};
    format.dtype = *DTypeNamed(catalogue.Peek(wanted.name)->dtype);
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    const int64_t element = BytesOf(format.dtype);
    const Region bytes{first_row_ + region.first_row, region.rows, region.first_col * element,
                       region.cols * element};
    const quant::Plane values = reader.Read(parts[0], bytes, cols_ * element);
    if (HasNan(values, format.dtype)) reader.Refuse(parts[0], kHasNan);
    return {format, region.rows, region.cols, values};
  }

  std::vector<Region> PiecesOf(const Region& region) const override {
    return BandsOf(region, cols_ * BytesOf(format.dtype));
  }

 private:
  int64_t first_row_;
  int64_t cols_;
};

std::unique_ptr<StoredMatrix> FindPlain(Catalogue& catalogue, const Wanted& wanted) {
  if (catalogue.Peek(wanted.name) == nullptr) return nullptr;
  return std::make_unique<Plain>(catalogue, wanted);
}

std::vector<RandomPart> RandomPlain(const RandomMatrix& matrix) {
  const Wanted& wanted = matrix.wanted;
  const std::string dtype(NameOf(wanted.announced.dtype));
  const auto value = [stream = matrix.stream, centre = matrix.centre,
                      reach = std::sqrt(3.0F) * matrix.spread](int64_t i) {
    return centre + reach * Uniform(stream, i);
  };
  if (dtype == "F32") return {PartOf<float>(wanted.name, dtype, wanted.shape, 4, value)};
  return {
      PartOf<uint16_t>(wanted.name, dtype, wanted.shape, 2, [=, bf16 = dtype == "BF16"](int64_t i) {
        return bf16 ? FloatToBf16(value(i)) : FloatToF16(value(i));
      })};
}

constexpr SynthFormat kPlainSynth[] = {{"bf16"}};

}  // namespace

extern constexpr CheckpointFormat kPlainFormat = {quant::Encoding::kPlain, FindPlain, nullptr,
                                                  RandomPlain, kPlainSynth};

}  // namespace ringlet::model
