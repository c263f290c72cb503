// NVFP4, as ModelOpt and compressed-tensors store it. Their global scales are each other's
// inverses.
#include "quant/weights/nvfp4.h"

#include <cmath>

#include "core/error.h"
#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/formats/block_fp8.h"
#include "model/checkpoint/formats/nan.h"
#include "model/checkpoint/formats/random_part.h"

namespace ringlet::model {
namespace {

constexpr quant::WeightFormat kNvfp4 = quant::Format<quant::Encoding::kNvfp4>::kExample;
constexpr std::string_view kGlobalFactor = ".weight_scale_2";
constexpr std::string_view kGlobalDivisor = ".weight_global_scale";

class Nvfp4 final : public StoredMatrix {
 public:
  Nvfp4(Catalogue& catalogue, const Wanted& wanted, const std::string& codes,
        const std::string& global)
      : first_row_(wanted.first_row),
        cols_(wanted.cols()),
        divides_(global.ends_with(kGlobalDivisor)) {
    format = kNvfp4;
    if (const int64_t unit = quant::UnitsOf(format).cols; cols_ % unit != 0) {
      catalogue.Refuse(
          codes, fmt::format("is NVFP4 with {} inputs, and Ringlet needs a multiple of {}. Use "
                             "another checkpoint.",
                             cols_, unit));
    }
    if (catalogue.Peek(wanted.Sibling(".pre_quant_scale")) != nullptr) {
      catalogue.Refuse(codes,
                       "has a pre_quant_scale, as in NVFP4_AWQ, which this version cannot apply. "
                       "Use a plain NVFP4 checkpoint.");
    }
    const std::string scales = wanted.Sibling(".weight_scale");
    catalogue.Require(scales, codes);
    const bool counts_values = catalogue.Peek(codes)->dtype == "F4";
    parts = {
        catalogue.Take(codes, {"U8", "I8", "F4"}, wanted.WithCols(cols_ / (counts_values ? 1 : 2))),
        catalogue.Take(scales, {"F8_E4M3"}, wanted.WithCols(cols_ / quant::kNvGroup)),
        catalogue.Take(global, {"F32"}, Shape(catalogue.Peek(global)->shape.size(), 1))};
  }

  quant::PackedMatrix Read(const Region& region, PartReader& reader) const override {
    const auto every = [&](int64_t inputs, const Part& part) {
      return reader.Read(part,
                         {first_row_ + region.first_row, region.rows, region.first_col / inputs,
                          region.cols / inputs},
                         cols_ / inputs);
    };
    const quant::Plane scales = every(quant::kNvGroup, parts[1]);
    if (HasBitsAbove<uint8_t>(scales, quant::FloatToE4m3(quant::kLargestE4m3)))
      reader.Refuse(parts[1], kScaleNotFinite);
    const float stored = reader.ReadAll<float>(parts[2]).front();
    const float global = divides_ ? 1 / stored : stored;
    if (!std::isfinite(stored) || !std::isfinite(global * quant::kLargestE4m3))
      reader.Refuse(parts[2], kScaleNotFinite);
    return {format,      region.rows,
            region.cols, every(2, parts[0]),
            scales,      reader.Keep(std::vector{global})};
  }

  std::vector<Region> PiecesOf(const Region& region) const override {
    return BandsOf(region, cols_ / 2);
  }

 private:
  int64_t first_row_;
  int64_t cols_;
  bool divides_;
};

std::unique_ptr<StoredMatrix> FindNvfp4(Catalogue& catalogue, const Wanted& wanted) {
  const std::string codes = catalogue.FirstOf({wanted.Sibling(".weight_packed"), wanted.name});
  const std::string global =
      catalogue.FirstOf({wanted.Sibling(kGlobalFactor), wanted.Sibling(kGlobalDivisor)});
  if (codes.empty() || global.empty()) return nullptr;
  return std::make_unique<Nvfp4>(catalogue, wanted, codes, global);
}

bool IsNvfp4(const Config& quantization) {
  const std::string method = quantization.Text({"quant_method"});
  if (method == "compressed-tensors")
    return quantization.Text({"format"}) == "nvfp4-pack-quantized";
  if (method != "modelopt") return false;
  const std::string algorithm = quantization.Text({"quant_algo"});
  return algorithm == "NVFP4" || algorithm == "W4A16_NVFP4";
}

bool AnnounceNvfp4(const Config&, const Config& quantization, Announcement& said) {
  if (!IsNvfp4(quantization)) return false;
  if (quantization.Has("weight_scale_encoding")) {
    quantization.Refuse(
        "weight_scale_encoding",
        "announces compressed NVFP4 scales, which this version cannot read. Use a plain "
        "NVFP4 checkpoint.");
  }
  AnnounceLinear(kNvfp4, quantization, said);
  // Its writers calibrate with transformers, which loads no drafter, and do not always list that.
  said.drafter_experts = said.plain;
  return true;
}

// Each matrix has its own global scale, so gate's and up's differ.
std::vector<RandomPart> RandomNvfp4(const RandomMatrix& matrix) {
  constexpr float kSpreadOfScaledCodes = 2.93F * 230;
  constexpr uint8_t kSixtyFour = 0x68;
  const Wanted& wanted = matrix.wanted;
  if (wanted.cols() % quant::UnitsOf(kNvfp4).cols != 0) {
    throw InputError("NVFP4 cannot hold {}, which has {} inputs. Choose another preset or format.",
                     wanted.name, wanted.cols());
  }
  const bool library = matrix.method == "compressed-tensors";
  const float global = matrix.spread / kSpreadOfScaledCodes * (1 + Uniform(~matrix.stream, 0) / 2);
  return {RandomBits(library ? wanted.Sibling(".weight_packed") : wanted.name, "U8",
                     wanted.WithCols(wanted.cols() / 2), 1, matrix.stream),
          PartOf<uint8_t>(wanted.Sibling(".weight_scale"), "F8_E4M3",
                          wanted.WithCols(wanted.cols() / quant::kNvGroup), 1,
                          [stream = Mix(matrix.stream, 1)](int64_t i) {
                            return static_cast<uint8_t>(kSixtyFour +
                                                        Mix(stream, i) % (0x7F - kSixtyFour));
                          }),
          PartOf<float>(wanted.Sibling(library ? kGlobalDivisor : kGlobalFactor), "F32",
                        Shape(library ? 1 : 0, 1), 4,
                        [=](int64_t) { return library ? 1 / global : global; })};
}

constexpr std::string_view kModelOptNvfp4 = R"("quant_method": "modelopt", "quant_algo": "NVFP4")";

constexpr SynthFormat kNvfp4Synth[] = {
    {"nvfp4", {kModelOptNvfp4}},
    {"nvfp4-ct", {R"("quant_method": "compressed-tensors", "format": "nvfp4-pack-quantized")"}},
    {"nvfp4-experts", {kBlockFp8Members, R"("moe_quant_algo": "NVFP4")"}},
    {"nvfp4-mixed", {R"("quant_method": "modelopt", "quant_algo": "MIXED_PRECISION",
  "quantized_layers": {"experts": {"quant_algo": "NVFP4"}, "lm_head": {"quant_algo": "W4A16_NVFP4"},
  "q_proj": {"quant_algo": "MXFP8"}, "o_proj": {"quant_algo": "FP8"}})"}}};

}  // namespace

extern constexpr CheckpointFormat kNvfp4Format = {kNvfp4.encoding, FindNvfp4, AnnounceNvfp4,
                                                  RandomNvfp4, kNvfp4Synth};

}  // namespace ringlet::model
