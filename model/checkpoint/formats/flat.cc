// Norms, biases and tables of indices, whatever their shape, as one column.
#include "core/error.h"
#include "model/checkpoint/formats/format.h"
#include "model/checkpoint/formats/nan.h"

namespace ringlet::model {
namespace {

class Flat : public StoredMatrix {
 public:
  Flat(Catalogue& catalogue, const std::string& name, const Shape& shape, Catalogue::Types types,
       int64_t first = 0)
      : first_(first) {
    parts = {catalogue.Take(name, types, shape)};
    format.dtype = DTypeNamed(catalogue.Peek(name)->dtype).value_or(DType::kF32);
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    const int64_t element = BytesOf(format.dtype);
    const quant::Plane values =
        reader.Read(parts[0], (first_ + region.first_row) * element, region.rows, element, element);
    if (HasNan(values, format.dtype)) reader.Refuse(parts[0], kHasNan);
    return {format, region.rows, 1, values};
  }

  std::vector<Region> PiecesOf(const Region& region) const override { return {region}; }

 private:
  int64_t first_;
};

// They are read as F32, which holds them exactly.
class Indices final : public Flat {
 public:
  Indices(Catalogue& catalogue, const std::string& name, const Shape& shape, int64_t limit)
      : Flat(catalogue, name, shape, {"I64", "I32"}),
        element_(catalogue.Peek(name)->dtype == "I64" ? 8 : 4),
        limit_(limit) {}

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    const quant::Plane stored =
        reader.Read(parts[0], region.first_row * element_, region.rows, element_, element_);
    std::vector<float> values(region.rows);
    for (int64_t i = 0; i < region.rows; ++i) {
      uint64_t index = 0;
      std::memcpy(&index, stored.Row(i), element_);
      if (index >= limit_)
        reader.Refuse(parts[0], fmt::format("has an index not below {}", limit_));
      values[i] = static_cast<float>(index);
    }
    return {format, region.rows, 1, reader.Keep(std::move(values), region.rows)};
  }

 private:
  int64_t element_;
  uint64_t limit_;
};

}  // namespace

std::unique_ptr<StoredMatrix> FindVector(Catalogue& catalogue, const std::string& name,
                                         const Shape& shape, int64_t first) {
  if (catalogue.Peek(name) == nullptr) return nullptr;
  return std::make_unique<Flat>(catalogue, name, shape, Catalogue::Types{"BF16", "F16", "F32"},
                                first);
}

std::unique_ptr<StoredMatrix> FindConstants(Catalogue& catalogue, const std::string& name,
                                            const Shape& shape) {
  if (catalogue.Peek(name) == nullptr) return nullptr;
  return std::make_unique<Flat>(catalogue, name, shape, Catalogue::Types{"I64"});
}

std::unique_ptr<StoredMatrix> FindIndices(Catalogue& catalogue, const std::string& name,
                                          const Shape& shape, int64_t limit) {
  if (catalogue.Peek(name) == nullptr) return nullptr;
  return std::make_unique<Indices>(catalogue, name, shape, limit);
}

}  // namespace ringlet::model
