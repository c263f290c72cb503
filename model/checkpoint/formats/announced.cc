#include "model/checkpoint/formats/announced.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error.h"

namespace ringlet::model {
namespace {

// What a config says of each kind of matrix.
struct Announcement {
  quant::WeightFormat plain;
  quant::WeightFormat linear;
  quant::WeightFormat experts;
  quant::WeightFormat head;
  std::vector<std::string> also;    // Modules that are stored as `linear`, though they seldom are.
  std::vector<std::string> except;  // Modules that stay plain.
};

[[noreturn]] void RefuseMethod(const Config& quantization, std::string_view key) {
  quantization.Refuse(key, fmt::format("is '{:.60}', which this version cannot read. Use a "
                                       "checkpoint in BF16, F16, F32, block FP8, MXFP4 or EXL3.",
                                       quantization.Text({key})));
}

quant::WeightFormat Fp8Of(const Config& quantization) {
  std::vector<int64_t> block = quantization.Integers("weight_block_size");
  if (block.empty()) block = {128, 128};
  const auto valid = [](int64_t n) {
    return n >= 1 && n <= 128 && std::has_single_bit<uint64_t>(n);
  };
  if (block.size() != 2 || !std::ranges::all_of(block, valid)) {
    quantization.Refuse("weight_block_size",
                        "should be two powers of two up to 128. Use another checkpoint.");
  }
  return {.encoding = quant::Encoding::kFp8,
          .block_rows = static_cast<int32_t>(block[0]),
          .block_cols = static_cast<int32_t>(block[1]),
          .e8m0_scales = quantization.Text({"scale_fmt"}, "") == "ue8m0"};
}

// `bits` is an average over the model, so this is the narrowest tile that is no less.
quant::WeightFormat Exl3Of(const Config& quantization, double bits) {
  const std::vector<std::string> names = quantization.Texts("codebook");
  const std::string name = names.empty() ? "" : names.front();
  auto half_bits = static_cast<int32_t>(std::ceil(2 * std::clamp(bits, 1.0, 8.0)));
  if (half_bits > 8) half_bits += half_bits % 2;
  return {.encoding = quant::Encoding::kExl3,
          .half_bits = half_bits,
          .codebook = name == "mul1"  ? quant::Codebook::kMul1
                      : name == "mcg" ? quant::Codebook::kMcg
                                      : quant::Codebook::k3Inst};
}

Announcement Read(const Config& config, const Config& quantization,
                  const quant::WeightFormat& plain) {
  Announcement said{plain, plain, plain, plain};
  const std::string method = quantization.Text({"quant_method"});
  if (method == "fp8" || method == "mxfp4_csf") {
    said.linear = said.experts = Fp8Of(quantization);
    if (quantization.Text({"expert_dtype"}, config.Text({"expert_dtype"}, "")) == "fp4") {
      said.experts = {.encoding = quant::Encoding::kMxfp4};
    }
    if (method == "mxfp4_csf" || quantization.Has("weight_scale_encoding")) {
      said.experts = {.encoding = quant::Encoding::kMxfp4Csf};
    }
    said.also = quantization.Texts("modules_to_convert");
    said.except = quantization.Texts("modules_to_not_convert");
  } else if (method == "compressed-tensors") {
    const std::string format = quantization.Text({"format"});
    if (format != "mxfp4-pack-quantized" && format != "float-quantized") {
      RefuseMethod(quantization, "format");
    }
    said.linear = said.experts = format == "float-quantized"
                                     ? Fp8Of(quantization)
                                     : quant::WeightFormat{.encoding = quant::Encoding::kMxfp4};
    said.except = quantization.Texts("ignore");
  } else if (method == "exl3") {
    const double bits = quantization.Positive("bits", 8);
    constexpr std::string_view kOriginal = "original_quantization_config";
    // A pack that names its source has left all but the routed experts as they were.
    const Config original =
        (quantization.Has(kOriginal) ? quantization : config).Section({kOriginal});
    if (original.Text({"quant_method"}, method) != method) {
      said = Read(config, original, plain);
    } else {
      said.linear = Exl3Of(quantization, bits);
      said.head = Exl3Of(quantization, quantization.Positive("head_bits", bits));
    }
    said.experts = Exl3Of(quantization, bits);
  } else {
    RefuseMethod(quantization, "quant_method");
  }
  return said;
}

// A module is named by some whole components of a tensor's name.
bool Names(const std::vector<std::string>& modules, const std::string& tensor) {
  return std::ranges::any_of(modules, [&](const std::string& module) {
    return ("." + tensor).find("." + module + ".") != std::string::npos;
  });
}

quant::WeightFormat FormatOf(const TensorSpec& tensor, const Announcement& said) {
  if (tensor.precision == Precision::kF32) return {DType::kF32};
  if (tensor.flat()) return said.plain;
  if (tensor.holding == Holding::kOnDisk) {
    if (said.experts == said.plain) return said.plain;
    return {.encoding = quant::Encoding::kFp8, .block_cols = 32, .e8m0_scales = true};
  }
  const std::string& name = tensor.spellings.front().name;
  if (Names(said.except, name)) return said.plain;
  if (tensor.precision == Precision::kPlain && !Names(said.also, name)) {
    return tensor.role == Role::kHead ? said.head : said.plain;
  }
  quant::WeightFormat format =
      tensor.precision == Precision::kRoutedExpert ? said.experts : said.linear;
  if (tensor.transposed) std::swap(format.block_rows, format.block_cols);
  const bool possible =
      format.encoding == quant::Encoding::kFp8 ||
      (tensor.precision != Precision::kSharedRows &&
       (format.encoding != quant::Encoding::kExl3 || OwnSpelling(tensor) != nullptr));
  return possible ? format : said.plain;
}

}  // namespace

void AnnounceFormats(const Config& config, ModelDescription& model) {
  const std::string dtype = config.Text({"dtype", "torch_dtype"}, "bfloat16");
  const quant::WeightFormat plain{dtype == "float32"   ? DType::kF32
                                  : dtype == "float16" ? DType::kF16
                                                       : DType::kBf16};
  const Announcement said = config.Has("quantization_config")
                                ? Read(config, config.Section({"quantization_config"}), plain)
                                : Announcement{plain, plain, plain, plain};
  for (TensorSpec& tensor : model.tensors) tensor.format = FormatOf(tensor, said);
}

const Spelling* OwnSpelling(const TensorSpec& tensor) {
  for (const Spelling& spelling : tensor.spellings) {
    if (spelling.shape == std::vector{tensor.rows, tensor.cols}) return &spelling;
  }
  return nullptr;
}

}  // namespace ringlet::model
