// Int4 as GPTQ and AWQ store it: transposed, with the outputs along each row.
//
//          qweight            qzeros, [groups, N / 8]    a word's nibbles
//   GPTQ   [K / 8, N]         one less than they are     in order
//   AWQ    [K, N / 8]         as they are                the even outputs, then the odd ones
#include "core/error.h"
#include "core/units.h"
#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/formats/int4.h"
#include "model/checkpoint/formats/nan.h"
#include "model/checkpoint/formats/random_part.h"

namespace ringlet::model {
namespace {

// GPTQModel subtracts it from whole words, so a zero point of 0 borrows from the next.
constexpr uint32_t kOneInEachNibble = 0x11111111;

Shape QweightShape(const Wanted& wanted, bool awq) {
  return {wanted.cols() / (awq ? 1 : 8), wanted.all_rows() / (awq ? 8 : 1)};
}

class Qweight final : public StoredMatrix {
 public:
  Qweight(Catalogue& catalogue, const Wanted& wanted, const std::string& codes)
      : first_row_(wanted.first_row),
        outputs_(wanted.all_rows()),
        awq_(catalogue.Peek(codes)->shape == QweightShape(wanted, true)) {
    const std::string scales = wanted.Sibling(".scales");
    const std::string zeros = wanted.Sibling(".qzeros");
    catalogue.Require(scales, codes);
    catalogue.Require(zeros, codes);
    if (outputs_ % 8 != 0)
      catalogue.Refuse(codes, "has outputs that do not fill whole words. Use another checkpoint.");
    const Shape& grid = catalogue.Peek(scales)->shape;
    format = Int4FormatFor(catalogue, wanted, scales, grid.empty() ? 1 : grid.front(),
                           /*zero_points=*/true);
    const int64_t groups = DivideUp(wanted.cols(), format.block_cols);
    parts = {catalogue.Take(codes, {"I32"}, QweightShape(wanted, awq_)),
             catalogue.Take(scales, {"F16", "BF16", "F32"}, {groups, outputs_}),
             catalogue.Take(zeros, {"I32"}, {groups, outputs_ / 8})};
    if (const std::string order = wanted.Sibling(".g_idx"); catalogue.Peek(order) != nullptr)
      parts.push_back(catalogue.Take(order, {"I32"}, {wanted.cols()}));
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    if (parts.size() > 3) CheckOrder(reader);
    const int64_t top = first_row_ + region.first_row;
    const Region groups{region.first_col / format.block_cols,
                        DivideUp(region.cols, format.block_cols), top, region.rows};
    const quant::Plane scales = ReadTransposed(parts[1], groups, BytesOf(format.dtype), reader);
    if (!AreFinite(scales, format.dtype)) reader.Refuse(parts[1], kScaleNotFinite);
    std::vector<uint8_t> zeros(region.rows * groups.rows);
    ForNibbles(parts[2], groups, awq_ ? 0 : kOneInEachNibble, reader,
               [&](int64_t output, int64_t group, uint8_t zero) {
                 zeros[output * groups.rows + group] = zero;
               });
    return {format,      region.rows,
            region.cols, ReadCodes(region, reader),
            scales,      reader.Keep(std::move(zeros), region.rows)};
  }

  // Each band of outputs would read most of the tensor again.
  std::vector<Region> PiecesOf(const Region& region) const override { return {region}; }

 private:
  void CheckOrder(PartReader& reader) const {
    for (int32_t input = 0; const int32_t group : reader.ReadAll<int32_t>(parts[3])) {
      if (group == input++ / format.block_cols) continue;
      throw InputError(
          "{} puts the inputs in another order (desc_act), which this version cannot read. "
          "Use a checkpoint without that.",
          parts[3].name);
    }
  }

  // The columns of `stored` are outputs, here and in ForNibbles.
  quant::Plane ReadTransposed(const Part& part, const Region& stored, int64_t bytes,
                              PartReader& reader) const {
    const Region region{stored.first_row, stored.rows, stored.first_col * bytes,
                        stored.cols * bytes};
    return TransposePlane(reader.Read(part, region, outputs_ * bytes), bytes, reader);
  }

  // Calls take(output, row, nibble), which count from the region's corner. Each word first gets
  // `addend`.
  template <class Take>
  void ForNibbles(const Part& part, const Region& stored, uint32_t addend, PartReader& reader,
                  const Take& take) const {
    const int64_t skipped = stored.first_col % 8;
    const quant::Plane words = reader.Read(part,
                                           {stored.first_row, stored.rows, stored.first_col / 8 * 4,
                                            DivideUp(skipped + stored.cols, 8) * 4},
                                           outputs_ / 2);
    for (int64_t output = 0; output < stored.cols; ++output) {
      const int64_t at = skipped + output;
      const int64_t place = awq_ ? at % 8 / 2 + at % 2 * 4 : at % 8;
      for (int64_t row = 0; row < stored.rows; ++row)
        take(output, row, (words.At<uint32_t>(row, at / 8) + addend) >> (4 * place) & 15);
    }
  }

  quant::Plane ReadCodes(const Region& region, PartReader& reader) const {
    const int64_t top = first_row_ + region.first_row;
    if (!awq_)
      return ReadTransposed(parts[0], {region.first_col / 8, region.cols / 8, top, region.rows}, 4,
                            reader);
    std::vector<uint8_t> pairs(region.rows * region.cols / 2);
    ForNibbles(parts[0], {region.first_col, region.cols, top, region.rows}, 0, reader,
               [&](int64_t output, int64_t input, uint8_t code) {
                 pairs[(output * region.cols + input) / 2] |= code << (input % 2 * 4);
               });
    return reader.Keep(std::move(pairs), region.rows);
  }

  int64_t first_row_;
  int64_t outputs_;
  bool awq_;
};

// The variants have the same tensors and other values, so only the config can refuse them.
void RequireVariant(const Config& quantization, std::string_view key,
                    std::initializer_list<std::string_view> known) {
  std::string variant = quantization.Text({key}, std::string(*known.begin()));
  std::ranges::transform(variant, variant.begin(), [](uint8_t c) { return std::tolower(c); });
  if (std::ranges::count(known, variant) > 0) return;
  quantization.Refuse(
      key, fmt::format(
               "is '{:.60}', which this version cannot read. Use a checkpoint in which it is '{}'.",
               variant, *known.begin()));
}

// GPTQModel's `dynamic` and AutoRound's `extra_config` give some modules another width, or none.
ModuleList SkippedModules(const Config& quantization) {
  const bool gptq = quantization.Has("dynamic");
  const char* key = gptq ? "dynamic" : "extra_config";
  const Config rules = quantization.Section({key});
  std::vector<std::string> skipped = quantization.Texts("modules_to_not_convert");
  for (const std::string& name : rules.KeyNames()) {
    const Config rule = rules.Section({name});
    if (name.starts_with("-:")) {
      skipped.push_back("re" + name.substr(1));
    } else if (!gptq && rule.Number("bits", 4) >= 16) {
      skipped.push_back(name);
    } else if (rule.Has("bits")) {
      RequireFourBits(rule, "bits");
    }
  }
  return {quantization, key, std::move(skipped)};
}

}  // namespace

std::unique_ptr<StoredMatrix> FindQweight(Catalogue& catalogue, const Wanted& wanted) {
  const std::string codes = wanted.Sibling(".qweight");
  if (catalogue.Peek(codes) == nullptr) return nullptr;
  return std::make_unique<Qweight>(catalogue, wanted, codes);
}

bool AnnounceQweight(const Config& quantization, Announcement& said) {
  const std::string method = quantization.Text({"quant_method"});
  if (method == "awq") {
    RequireVariant(quantization, "version", {"gemm"});
  } else if (method == "gptq") {
    for (const char* key : {"checkpoint_format", "format"})
      RequireVariant(quantization, key, {"gptq"});
  } else if (method == "auto-round") {
    RequireVariant(
        quantization, "packing_format",
        {"auto_round:auto_gptq", "auto_round:auto_awq", "auto_round:gptq", "auto_round:awq"});
  } else {
    return false;
  }
  quant::WeightFormat format = quantization.Has("w_bit")
                                   ? AnnouncedInt4(quantization, "w_bit", "q_group_size", said)
                                   : AnnouncedInt4(quantization, "bits", "group_size", said);
  format.dtype = DType::kF16;  // Whatever the model has.
  if (quantization.Flag("desc_act", false) && !quantization.Flag("static_groups", false) &&
      format.block_cols != quant::kWholeAxis) {
    quantization.Refuse("desc_act",
                        "puts the inputs in another order, which this version cannot read. Use a "
                        "checkpoint in which it is false.");
  }
  said.linear = said.experts = format;
  if (quantization.Flag("lm_head", false)) said.head = format;
  said.except = SkippedModules(quantization);
  return true;
}

std::vector<RandomPart> RandomQweight(const RandomMatrix& matrix) {
  const Wanted& wanted = matrix.wanted;
  const bool awq = matrix.method == "awq";
  const int32_t group = wanted.announced.block_cols;
  const int64_t groups = DivideUp(wanted.cols(), group);
  std::vector<RandomPart> parts = {
      RandomBits(wanted.Sibling(".qweight"), "I32", QweightShape(wanted, awq), 4, matrix.stream),
      RandomInt4Scales(matrix, wanted.Sibling(".scales"), {groups, wanted.all_rows()}),
      RandomZeroPoints(matrix, wanted.Sibling(".qzeros"), {groups, wanted.all_rows() / 8})};
  if (!awq)
    parts.push_back(PartOf<int32_t>(wanted.Sibling(".g_idx"), "I32", {wanted.cols()}, 4,
                                    [=](int64_t i) { return static_cast<int32_t>(i / group); }));
  return parts;
}

}  // namespace ringlet::model
