// MXFP4 under DeepSeek's names or those of compressed-tensors, with plain or compressed scales.
#include <fmt/format.h>

#include "core/error.h"
#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/formats/block_fp8.h"
#include "model/checkpoint/formats/csf.h"
#include "model/checkpoint/formats/random_part.h"
#include "quant/small_floats.h"

namespace ringlet::model {
namespace {

constexpr std::string_view kNanScale = "has a scale that is not a number";

bool HasNanScale(const quant::CsfPlane& plane) {
  // Only these two can make the byte 255, and they are rare enough to expand the plane for.
  bool suspect =
      std::ranges::any_of(plane.exceptions, [](uint32_t e) { return e >> 24 == quant::kE8m0Nan; });
  for (int64_t r = 0; r < plane.rows; ++r)
    suspect |= plane.slabs[plane.BaseAt(r)] == quant::kE8m0Nan - 1;
  return suspect && std::ranges::count(plane.Expand(), quant::kE8m0Nan) > 0;
}

class Mxfp4 final : public StoredMatrix {
 public:
  Mxfp4(Catalogue& catalogue, const Wanted& wanted, const std::string& name)
      : first_row_(wanted.first_row), cols_(wanted.cols()) {
    std::string scale = catalogue.FirstOf({wanted.name + "_scale_inv", wanted.name + "_scale"});
    if (scale.empty()) scale = wanted.Sibling(name == wanted.name ? ".scale" : ".weight_scale");
    if (cols_ % quant::kMxGroup != 0) {
      catalogue.Refuse(name, fmt::format("is packed, but MXFP4 cannot hold the {} inputs that "
                                         "config.json implies. Check that they are of one model.",
                                         cols_));
    }
    const bool counts_values = catalogue.Peek(name)->dtype == "F4";
    parts = {
        catalogue.Take(name, {"I8", "U8", "F4"}, wanted.WithCols(cols_ / (counts_values ? 1 : 2)))};
    compressed_ = CsfParts::Find(catalogue, scale, wanted.all_rows(), cols_ / quant::kMxGroup);
    if (compressed_) {
      if (first_row_ % quant::kCsfSlabRows != 0 || wanted.rows % quant::kCsfSlabRows != 0) {
        catalogue.Refuse(name,
                         "must be read in parts that cut its compressed scales. Use a "
                         "checkpoint in which it has plain scales.");
      }
      format = {.encoding = quant::Encoding::kMxfp4Csf,
                .exceptions = static_cast<int32_t>(compressed_->exceptions())};
      parts.insert(parts.end(), compressed_->parts().begin(), compressed_->parts().end());
      return;
    }
    catalogue.Require(scale, name);
    parts.push_back(
        catalogue.Take(scale, {"F8_E8M0", "U8"}, wanted.WithCols(cols_ / quant::kMxGroup)));
    format = {.encoding = quant::Encoding::kMxfp4};
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    const auto every = [&](int64_t inputs) {
      return Region{first_row_ + region.first_row, region.rows, region.first_col / inputs,
                    region.cols / inputs};
    };
    quant::PackedMatrix matrix{format, region.rows, region.cols,
                               reader.Read(parts[0], every(2), cols_ / 2)};
    if (compressed_) {
      quant::CsfPlane slice = compressed_->Read(reader).Slice(every(quant::kMxGroup));
      if (HasNanScale(slice)) reader.Refuse(compressed_->parts().front(), kNanScale);
      matrix.scales = reader.Keep(std::move(slice.slabs));
      matrix.extras = reader.Keep(std::move(slice.exceptions));
      return matrix;
    }
    matrix.scales = reader.Read(parts[1], every(quant::kMxGroup), cols_ / quant::kMxGroup);
    for (int64_t r = 0; r < matrix.scales.rows; ++r) {
      if (std::memchr(matrix.scales.Row(r), quant::kE8m0Nan, matrix.scales.row_bytes) == nullptr)
        continue;
      reader.Refuse(parts[1], kNanScale);
    }
    return matrix;
  }

  // A back end numbers a compressed plane's exceptions in one go.
  std::vector<Region> PiecesOf(const Region& region) const override {
    return compressed_ ? std::vector{region} : BandsOf(region, cols_ / 2);
  }

 private:
  int64_t first_row_;
  int64_t cols_;
  std::optional<CsfParts> compressed_;
};

std::unique_ptr<StoredMatrix> FindMxfp4(Catalogue& catalogue, const Wanted& wanted) {
  const std::string name = catalogue.FirstOf({wanted.Sibling(".weight_packed"), wanted.name});
  if (name.empty()) return nullptr;
  const std::string& dtype = catalogue.Peek(name)->dtype;
  if (name == wanted.name && dtype != "I8" && dtype != "U8" && dtype != "F4") return nullptr;
  return std::make_unique<Mxfp4>(catalogue, wanted, name);
}

std::vector<RandomPart> RandomMxfp4(const RandomMatrix& matrix) {
  constexpr float kSpreadOfCodes = 2.93F;
  const Wanted& wanted = matrix.wanted;
  const int64_t groups = wanted.cols() / quant::kMxGroup;
  const bool compressed = wanted.announced.encoding == quant::Encoding::kMxfp4Csf;
  if (wanted.cols() % quant::kMxGroup != 0 ||
      (compressed && wanted.all_rows() % quant::kCsfSlabRows != 0)) {
    throw InputError("MXFP4 cannot hold {}, which is {} by {}. Choose another preset or format.",
                     wanted.name, wanted.all_rows(), wanted.cols());
  }
  // As in trained weights: two neighbouring bytes in each row, and a few strays.
  const auto scale = [groups, stream = Mix(matrix.stream, 1),
                      top = quant::CeilingToE8m0(matrix.spread / kSpreadOfCodes)](int64_t i) {
    const uint64_t chance = Mix(stream, i);
    const uint64_t lower = (chance % 1024 == 0 ? 3 : 0) + (chance >> 63);
    return static_cast<uint8_t>(top - lower - (Mix(~stream, i / groups) % 8 == 0 ? 1 : 0));
  };
  const bool library = matrix.method == "compressed-tensors";
  const std::string scale_name = wanted.Sibling(library ? ".weight_scale" : ".scale");
  std::vector<RandomPart> parts;
  if (compressed) {
    std::vector<uint8_t> bytes(wanted.all_rows() * groups);
    for (int64_t i = 0; i < std::ssize(bytes); ++i) bytes[i] = scale(i);
    parts = CsfPartsOf(scale_name, quant::CsfPlane::Compress(bytes, wanted.all_rows(), groups));
  } else {
    parts = {
        PartOf<uint8_t>(scale_name, library ? "U8" : "F8_E8M0", wanted.WithCols(groups), 1, scale)};
  }
  parts.push_back(RandomBits(library ? wanted.Sibling(".weight_packed") : wanted.name,
                             library ? "U8" : "I8", wanted.WithCols(wanted.cols() / 2), 1,
                             matrix.stream));
  return parts;
}

// DeepSeek's configs announce block FP8, and MXFP4 experts within that.
bool AnnounceMxfp4(const Config&, const Config& quantization, Announcement& said) {
  if (quantization.Text({"quant_method"}) != "compressed-tensors" ||
      quantization.Text({"format"}) != "mxfp4-pack-quantized") {
    return false;
  }
  AnnounceLinear({.encoding = quant::Encoding::kMxfp4}, quantization, said);
  return true;
}

constexpr std::string_view kFp4Experts = R"("scale_fmt": "ue8m0", "expert_dtype": "fp4")";

constexpr SynthFormat kMxfp4Synth[] = {
    {"mxfp4", {kBlockFp8Members, kSmallBlockMembers, kFp4Experts}},
    {"mxfp4-128", {kBlockFp8Members, kFp4Experts}},
    {"mxfp4-all",
     {kBlockFp8Members, kFp4Experts,
      R"("modules_to_convert": ["embed_tokens", "gate", "lm_head"])"}},
    {"mxfp4-ct", {R"("quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized")"}}};
constexpr SynthFormat kCsfSynth[] = {{"mxfp4-csf", kMxfp4Synth[0].members}};

}  // namespace

extern constexpr CheckpointFormat kMxfp4Format = {quant::Encoding::kMxfp4, FindMxfp4, AnnounceMxfp4,
                                                  RandomMxfp4, kMxfp4Synth};
// One reader takes both kinds of scales.
extern constexpr CheckpointFormat kMxfp4CsfFormat = {quant::Encoding::kMxfp4Csf, FindMxfp4, nullptr,
                                                     RandomMxfp4, kCsfSynth};

}  // namespace ringlet::model
