// Group-wise int4, and how compressed-tensors stores it.
#include "model/checkpoint/formats/int4.h"

#include <bit>

#include "core/error.h"
#include "core/units.h"
#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/formats/nan.h"
#include "model/checkpoint/formats/random_part.h"

namespace ringlet::model {
namespace {

bool IsInt4Group(int64_t size) {
  return size >= 8 && size <= 128 && std::has_single_bit<uint64_t>(size);
}

class PackQuantized final : public StoredMatrix {
 public:
  PackQuantized(Catalogue& catalogue, const Wanted& wanted, const std::string& codes)
      : first_row_(wanted.first_row), cols_(wanted.cols()) {
    if (catalogue.Peek(wanted.Sibling(".weight_g_idx")) != nullptr) {
      catalogue.Refuse(codes,
                       "has its inputs in another order (actorder: group), which this version "
                       "cannot read. Use a checkpoint without that.");
    }
    const std::string scales = wanted.Sibling(".weight_scale");
    const std::string zeros = wanted.Sibling(".weight_zero_point");
    catalogue.Require(scales, codes);
    if (wanted.announced.zero_points) catalogue.Require(zeros, codes);
    const Shape& grid = catalogue.Peek(scales)->shape;
    format = Int4FormatFor(catalogue, wanted, scales, grid.empty() ? 1 : grid.back(),
                           catalogue.Peek(zeros) != nullptr);
    groups_ = DivideUp(cols_, format.block_cols);
    parts = {catalogue.Take(codes, {"I32"}, wanted.WithCols(cols_ / 8)),
             catalogue.Take(scales, {"BF16", "F16", "F32"}, wanted.WithCols(groups_))};
    if (format.zero_points)
      parts.push_back(catalogue.Take(zeros, {"I32"}, {DivideUp(wanted.all_rows(), 8), groups_}));
    // The config gives the shape.
    if (const std::string shape = wanted.Sibling(".weight_shape"); catalogue.Peek(shape) != nullptr)
      catalogue.Take(shape, {"I64", "I32"});
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    const int64_t top = first_row_ + region.first_row;
    const int64_t groups = DivideUp(region.cols, format.block_cols);
    const auto by_group = [&](const Part& part, int64_t first_row, int64_t rows, int64_t bytes) {
      return reader.Read(
          part, {first_row, rows, region.first_col / format.block_cols * bytes, groups * bytes},
          groups_ * bytes);
    };
    quant::PackedMatrix matrix{
        format, region.rows, region.cols,
        reader.Read(parts[0], {top, region.rows, region.first_col / 2, region.cols / 2}, cols_ / 2),
        by_group(parts[1], top, region.rows, BytesOf(format.dtype))};
    if (!AreFinite(matrix.scales, format.dtype)) reader.Refuse(parts[1], kScaleNotFinite);
    if (!format.zero_points) return matrix;
    const quant::Plane words =
        by_group(parts[2], top / 8, DivideUp(top + region.rows, 8) - top / 8, 4);
    std::vector<uint8_t> zeros(region.rows * groups);
    for (int64_t i = 0; i < std::ssize(zeros); ++i) {
      const int64_t row = top % 8 + i / groups;
      zeros[i] = words.At<uint32_t>(row / 8, i % groups) >> (row % 8 * 4) & 15;
    }
    matrix.extras = reader.Keep(std::move(zeros), region.rows);
    return matrix;
  }

  std::vector<Region> PiecesOf(const Region& region) const override {
    return BandsOf(region, cols_ / 2);
  }

 private:
  int64_t first_row_;
  int64_t cols_;
  int64_t groups_ = 0;
};

std::unique_ptr<StoredMatrix> FindInt4(Catalogue& catalogue, const Wanted& wanted) {
  const std::string codes = wanted.Sibling(".weight_packed");
  if (const StoredTensor* packed = catalogue.Peek(codes);
      packed != nullptr && packed->dtype == "I32")
    return std::make_unique<PackQuantized>(catalogue, wanted, codes);
  return FindQweight(catalogue, wanted);
}

bool AnnounceInt4(const Config&, const Config& quantization, Announcement& said) {
  if (quantization.Text({"quant_method"}) != "compressed-tensors")
    return AnnounceQweight(quantization, said);
  const Config weights = CompressedTensorsWeights(quantization);
  if (quantization.Text({"format"}) != "pack-quantized" || !weights.Has("num_bits")) return false;
  quant::WeightFormat format = AnnouncedInt4(weights, "num_bits", "group_size", said);
  format.zero_points = !weights.Flag("symmetric", true);
  AnnounceLinear(format, quantization, said);
  return true;
}

std::vector<RandomPart> RandomInt4(const RandomMatrix& matrix) {
  const Wanted& wanted = matrix.wanted;
  if (wanted.cols() % 8 != 0 || wanted.all_rows() % 8 != 0) {
    throw InputError("int4 cannot hold {}, which is {} by {}. Choose another preset or format.",
                     wanted.name, wanted.all_rows(), wanted.cols());
  }
  if (matrix.method != "compressed-tensors") return RandomQweight(matrix);
  const int64_t groups = DivideUp(wanted.cols(), wanted.announced.block_cols);
  std::vector<RandomPart> parts = {
      RandomBits(wanted.Sibling(".weight_packed"), "I32", wanted.WithCols(wanted.cols() / 8), 4,
                 matrix.stream),
      RandomInt4Scales(matrix, wanted.Sibling(".weight_scale"), wanted.WithCols(groups)),
      PartOf<int64_t>(wanted.Sibling(".weight_shape"), "I64", {2}, 8,
                      [shape = wanted.shape](int64_t i) { return shape[i]; })};
  if (wanted.announced.zero_points)
    parts.push_back(RandomZeroPoints(matrix, wanted.Sibling(".weight_zero_point"),
                                     {wanted.all_rows() / 8, groups}));
  return parts;
}

constexpr std::string_view kPackQuantized =
    R"("quant_method": "compressed-tensors", "format": "pack-quantized")";

constexpr SynthFormat kInt4Synth[] = {
    {"int4", {kPackQuantized, R"("config_groups": {"group_0": {"targets": ["Linear"], "weights": {
  "num_bits": 4, "type": "int", "strategy": "group", "group_size": 32, "symmetric": true}}})"}},
    {"int4-channel", {kPackQuantized, R"("config_groups": {"group_0": {"targets": ["Linear"],
  "weights": {"num_bits": 4, "type": "int", "strategy": "channel", "symmetric": false}}})"}},
    {"gptq", {R"("quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": false)"}},
    {"awq", {R"("quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm")"}}};

}  // namespace

quant::WeightFormat Int4FormatFor(const Catalogue& catalogue, const Wanted& wanted,
                                  const std::string& scales, int64_t groups, bool zero_points) {
  const int64_t cols = wanted.cols();
  // Only the config can tell the size of a group that does not divide the inputs.
  int64_t size =
      wanted.announced.encoding == quant::Encoding::kInt4 ? wanted.announced.block_cols : 128;
  if (DivideUp(cols, size) != groups) size = groups > 1 ? cols / groups : quant::kWholeAxis;
  if (cols % 8 != 0 || (size != quant::kWholeAxis && !IsInt4Group(size))) {
    catalogue.Refuse(
        scales, fmt::format("has {} groups for {} inputs. Use a checkpoint whose groups are whole "
                            "rows, or a power of two from 8 to 128.",
                            groups, cols));
  }
  return {.dtype = DTypeNamed(catalogue.Peek(scales)->dtype).value_or(DType::kF16),
          .encoding = quant::Encoding::kInt4,
          .block_cols = static_cast<int32_t>(size),
          .zero_points = zero_points};
}

void RequireFourBits(const Config& section, std::string_view key) {
  if (section.Number(key) == 4) return;
  section.Refuse(
      key, "is not 4, the only width of integers that this version reads. Use another checkpoint.");
}

quant::WeightFormat AnnouncedInt4(const Config& section, std::string_view bits,
                                  std::string_view group, const Announcement& said) {
  RequireFourBits(section, bits);
  const int64_t size =
      section.Number(group, -1) == -1 ? quant::kWholeAxis : section.Size({group}, INT32_MAX);
  if (size != quant::kWholeAxis && !IsInt4Group(size))
    section.Refuse(group, "should be -1, or a power of two from 8 to 128. Use another checkpoint.");
  return {.dtype = said.plain.dtype,
          .encoding = quant::Encoding::kInt4,
          .block_cols = static_cast<int32_t>(size),
          .zero_points = true};
}

RandomPart RandomInt4Scales(const RandomMatrix& matrix, const std::string& name,
                            const Shape& shape) {
  constexpr float kSpreadOfCodes = 4.7F;
  const float scale = matrix.spread / kSpreadOfCodes;
  const quant::WeightFormat plain{matrix.wanted.announced.dtype};
  return RandomParts({.wanted = {name, shape, 0, shape.front(), plain},
                      .stream = Mix(matrix.stream, 1),
                      .centre = scale,
                      .spread = scale / 4})
      .front();
}

RandomPart RandomZeroPoints(const RandomMatrix& matrix, std::string name, Shape shape) {
  return PartOf<uint32_t>(
      std::move(name), "I32", std::move(shape), 4, [stream = Mix(matrix.stream, 2)](int64_t i) {
        return static_cast<uint32_t>(0x66666666 + (Mix(stream, i) & 0x33333333));
      });
}

extern constexpr CheckpointFormat kInt4Format = {
    quant::Encoding::kInt4,   FindInt4, AnnounceInt4, RandomInt4, kInt4Synth,
    /*needs_own_tensor=*/true};

}  // namespace ringlet::model
