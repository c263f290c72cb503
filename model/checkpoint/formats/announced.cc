#include "model/checkpoint/formats/announced.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "model/checkpoint/formats/mixed.h"

namespace ringlet::model {
namespace {

[[noreturn]] void RefuseAnnounced(const Config& section, std::string_view key) {
  std::vector<std::string_view> names;
  for (const quant::WeightFormat& format : quant::Examples())
    names.push_back(quant::TraitsOf(format).name);
  section.Refuse(
      key,
      fmt::format("is '{:.60}', which this version cannot read. Use a checkpoint in one of: {}.",
                  section.Text({key}), fmt::join(names, ", ")));
}

// Early files of AutoGPTQ, AutoAWQ and ModelOpt name no method. Empty for any other that does not.
std::string MethodOf(const Config& quantization) {
  const std::string algorithm = quantization.Text({"quant_algo"}, "");
  std::string method = quantization.Text({"quant_method"}, "");
  // ModelOpt's algorithm overrules a method that was left over from the model's source.
  if (method == "fp8" && algorithm == kMixedPrecision) return method;
  if (!method.empty() && algorithm.starts_with("FP8")) return method;
  if (!algorithm.empty()) return "modelopt";
  if (!method.empty()) return method;
  return quantization.Has("desc_act") ? "gptq" : quantization.Has("w_bit") ? "awq" : "";
}

quant::WeightFormat ExpertFormatOf(const ModelDescription& model, int64_t layer,
                                   const Announcement& said) {
  if (layer >= model.depth()) return said.drafter_experts.value_or(said.experts);
  // Rounded down, so that the total is never too small.
  const auto narrow =
      static_cast<int64_t>(said.narrow_share * static_cast<double>(model.depth()) + 1e-9);
  return layer >= model.depth() - narrow ? said.narrow_experts : said.experts;
}

quant::WeightFormat FormatOf(const ModelDescription& model, const TensorSpec& tensor,
                             const Announcement& said) {
  if (tensor.precision == Precision::kF32) return {DType::kF32};
  if (tensor.flat() || tensor.holding == Holding::kConstants) return said.plain;
  if (tensor.holding == Holding::kOnDisk) {
    if (said.experts == said.plain || tensor.precision == Precision::kPlain) return said.plain;
    return {.encoding = quant::Encoding::kFp8, .block_cols = 32, .e8m0_scales = true};
  }
  const std::array names = model.NamesFor(tensor.spellings.front().name);
  const bool nested = model.root != "model." && names[0].starts_with(model.root);
  const auto listed = [&](const ModuleList& list) {
    return list.Holds(names[0]) || (nested && list.Holds(names[1]));
  };
  if (listed(said.except)) return said.plain;
  const auto own =
      std::ranges::find_if(said.modules, [&](const auto& each) { return listed(each.first); });
  const bool has_own = own != said.modules.end() &&
                       !(said.experts_win && tensor.precision == Precision::kRoutedExpert);
  if (tensor.precision == Precision::kPlain && !listed(said.also)) {
    return tensor.role != Role::kHead ? said.plain : has_own ? own->second : said.head;
  }
  const quant::WeightFormat format = has_own ? own->second
                                     : tensor.precision == Precision::kRoutedExpert
                                         ? ExpertFormatOf(model, tensor.layer, said)
                                         : said.linear;
  if (tensor.precision == Precision::kSharedRows || tensor.transposed) {
    const std::optional transposed = quant::Transposed(format);
    if (!transposed) return said.plain;
    return tensor.transposed ? *transposed : format;
  }
  const bool possible =
      !CheckpointFormatOf(format.encoding).needs_own_tensor || OwnSpelling(tensor) != nullptr;
  return possible ? format : said.plain;
}

quant::WeightFormat PlainFormatOf(const Config& config) {
  const std::string dtype = config.Text({"dtype", "torch_dtype"}, "bfloat16");
  return {dtype == "float32" ? DType::kF32 : dtype == "float16" ? DType::kF16 : DType::kBf16};
}

// As transformers, early compressed-tensors and MLX call it. Empty if there is none.
Config QuantizationIn(const Config& config) {
  return config.Section({"quantization_config", "compression_config", "quantization"});
}

Announcement AnnouncementIn(const Config& config, const Config& quantization) {
  const quant::WeightFormat plain = PlainFormatOf(config);
  if (quantization.KeyNames().empty()) return {plain};
  if (const std::string method = MethodOf(quantization); !method.empty())
    return ReadAnnouncement(config, quantization.With("quant_method", method), plain);
  if (quantization.Has("kv_cache_quant_algo")) return {plain};  // ModelOpt has left the weights.
  quantization.Refuse("quant_method",
                      "is missing, as in checkpoints for MLX, which this version "
                      "cannot read. Use the model's original checkpoint.");
}

void Announce(const Announcement& said, ModelDescription& model) {
  for (TensorSpec& tensor : model.tensors) tensor.format = FormatOf(model, tensor, said);
}

}  // namespace

void AnnounceFormats(const Config& config, ModelDescription& model) {
  Announce(AnnouncementIn(config, QuantizationIn(config)), model);
}

void AnnounceFormatsBeside(const Config& config, const Config& file, ModelDescription& model) {
  const Config quantization = file.Has("quantization") ? file.Section({"quantization"}) : file;
  const Config own = QuantizationIn(config);
  if (own.KeyNames().empty()) return Announce(AnnouncementIn(config, quantization), model);
  Announcement said = AnnouncementIn(config, own);
  // These two may name a variant that we cannot read, and that has the same tensors.
  const std::string method = MethodOf(quantization);
  if (method == "modelopt" || (!method.empty() && said.linear.encoding == quant::Encoding::kInt4))
    AnnouncementIn(config, quantization);
  AddModelOptModules(config, quantization, said);
  Announce(said, model);
}

Announcement ReadAnnouncement(const Config& config, const Config& quantization,
                              const quant::WeightFormat& plain) {
  if (!quantization.Section({"transform_config"}).KeyNames().empty()) {
    quantization.Refuse("transform_config",
                        "asks for rotations, as QuIP and SpinQuant do, which this version cannot "
                        "apply. Use a checkpoint without them.");
  }
  const std::string experts = quantization.Text({"expert_dtype"}, "fp8");
  if (experts != "fp8" && experts != "fp4") RefuseAnnounced(quantization, "expert_dtype");
  return ReadMixed(config, quantization, plain);
}

Announcement ReadUniform(const Config& config, const Config& quantization,
                         const quant::WeightFormat& plain) {
  Announcement said{plain};
  for (const CheckpointFormat* format : CheckpointFormats()) {
    if (format->announce != nullptr && format->announce(config, quantization, said)) return said;
  }
  const std::string method = quantization.Text({"quant_method"});
  RefuseAnnounced(quantization, method == "compressed-tensors" ? "format"
                                : method == "modelopt"         ? "quant_algo"
                                                               : "quant_method");
}

void AnnounceLinear(const quant::WeightFormat& format, const Config& quantization,
                    Announcement& said) {
  said.linear = said.experts = format;
  const std::string method = quantization.Text({"quant_method"});
  if (method == "compressed-tensors" || method == "modelopt") {
    said.except = {quantization, quantization.Has("ignore") ? "ignore" : "exclude_modules"};
    return;
  }
  said.also = {quantization, "modules_to_convert"};
  said.except = {quantization,
                 quantization.Has("ignored_layers") ? "ignored_layers" : "modules_to_not_convert"};
}

Config CompressedTensorsWeights(const Config& quantization) {
  return quantization.Section({"config_groups"})
      .Section({quantization.Text({kGroupBeingRead}, "")})
      .Section({"weights"});
}

const Spelling* OwnSpelling(const TensorSpec& tensor) {
  for (const Spelling& spelling : tensor.spellings) {
    if (spelling.shape == std::vector{tensor.rows, tensor.cols}) return &spelling;
  }
  return nullptr;
}

}  // namespace ringlet::model
