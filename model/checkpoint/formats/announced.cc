#include "model/checkpoint/formats/announced.h"

#include <fnmatch.h>

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"

namespace ringlet::model {
namespace {

[[noreturn]] void RefuseMethod(const Config& quantization) {
  const std::string method = quantization.Text({"quant_method"});
  const std::string_view key = method == "compressed-tensors" ? "format"
                               : method == "modelopt"         ? "quant_algo"
                                                              : "quant_method";
  std::vector<std::string_view> names;
  for (const quant::WeightFormat& format : quant::Examples())
    names.push_back(quant::TraitsOf(format).name);
  quantization.Refuse(
      key,
      fmt::format("is '{:.60}', which this version cannot read. Use a checkpoint in one of: {}.",
                  quantization.Text({key}), fmt::join(names, ", ")));
}

// A module is named by some whole components of a tensor's name, or by a pattern with `*`.
bool Names(const std::vector<std::string>& modules, const std::string& tensor) {
  return std::ranges::any_of(modules, [&](const std::string& module) {
    return ("." + tensor).find("." + module + ".") != std::string::npos ||
           fnmatch((module + ".*").c_str(), tensor.c_str(), 0) == 0;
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
  const quant::WeightFormat format =
      tensor.precision == Precision::kRoutedExpert ? said.experts : said.linear;
  if (tensor.precision == Precision::kSharedRows || tensor.transposed) {
    const std::optional transposed = quant::Transposed(format);
    if (!transposed) return said.plain;
    return tensor.transposed ? *transposed : format;
  }
  const bool possible =
      !CheckpointFormatOf(format.encoding).needs_own_tensor || OwnSpelling(tensor) != nullptr;
  return possible ? format : said.plain;
}

}  // namespace

void AnnounceFormats(const Config& config, ModelDescription& model) {
  const std::string dtype = config.Text({"dtype", "torch_dtype"}, "bfloat16");
  const quant::WeightFormat plain{dtype == "float32"   ? DType::kF32
                                  : dtype == "float16" ? DType::kF16
                                                       : DType::kBf16};
  const Announcement said =
      config.Has("quantization_config")
          ? ReadAnnouncement(config, config.Section({"quantization_config"}), plain)
          : Announcement{plain};
  for (TensorSpec& tensor : model.tensors) tensor.format = FormatOf(tensor, said);
}

Announcement ReadAnnouncement(const Config& config, const Config& quantization,
                              const quant::WeightFormat& plain) {
  if (!quantization.Section({"transform_config"}).KeyNames().empty()) {
    quantization.Refuse("transform_config",
                        "asks for rotations, as QuIP and SpinQuant do, which this version cannot "
                        "apply. Use a checkpoint without them.");
  }
  Announcement said{plain};
  for (const CheckpointFormat* format : CheckpointFormats()) {
    if (format->announce != nullptr && format->announce(config, quantization, said)) return said;
  }
  RefuseMethod(quantization);
}

void AnnounceLinear(const quant::WeightFormat& format, const Config& quantization,
                    Announcement& said) {
  said.linear = said.experts = format;
  const std::string method = quantization.Text({"quant_method"});
  if (method == "compressed-tensors" || method == "modelopt") {
    said.except = quantization.Texts("ignore");
    return;
  }
  said.also = quantization.Texts("modules_to_convert");
  said.except = quantization.Texts(quantization.Has("ignored_layers") ? "ignored_layers"
                                                                      : "modules_to_not_convert");
}

Config CompressedTensorsWeights(const Config& quantization) {
  const Config groups = quantization.Section({"config_groups"});
  const std::vector<std::string> names = groups.KeyNames();
  return (names.empty() ? groups : groups.Section({names.front()})).Section({"weights"});
}

const Spelling* OwnSpelling(const TensorSpec& tensor) {
  for (const Spelling& spelling : tensor.spellings) {
    if (spelling.shape == std::vector{tensor.rows, tensor.cols}) return &spelling;
  }
  return nullptr;
}

}  // namespace ringlet::model
