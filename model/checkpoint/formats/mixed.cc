#include "model/checkpoint/formats/mixed.h"

#include <algorithm>
#include <map>

#include "model/checkpoint/formats/announced.h"

namespace ringlet::model {
namespace {

Announcement ReadGroups(const Config& config, const Config& quantization,
                        const quant::WeightFormat& plain) {
  Announcement said{plain};
  AnnounceLinear(plain, quantization, said);
  const Config groups = quantization.Section({"config_groups"});
  for (const std::string& name : groups.KeyNames()) {
    const Config group = groups.Section({name});
    if (!group.Has("weights")) continue;  // It has only activations.
    const Config alone =
        quantization.With(kGroupBeingRead, name)
            .With("format", group.Text({"format"}, quantization.Text({"format"}, "")));
    const quant::WeightFormat format = ReadUniform(config, alone, plain).linear;
    const std::vector<std::string> targets = group.Texts("targets");
    if (targets.empty() || std::ranges::any_of(targets, [](const auto& target) {
          return target.ends_with("Linear");
        })) {
      said.linear = said.experts = format;
    } else {
      said.modules.emplace_back(ModuleList(group, "targets"), format);
    }
  }
  return said;
}

}  // namespace

Announcement ReadMixed(const Config& config, const Config& quantization,
                       const quant::WeightFormat& plain) {
  const std::string method = quantization.Text({"quant_method"});
  if (method == "compressed-tensors" && quantization.Has("config_groups"))
    return ReadGroups(config, quantization, plain);
  const bool only_modules =
      method == "modelopt" && quantization.Text({"quant_algo"}) == kMixedPrecision;
  Announcement said = only_modules ? Announcement{plain} : ReadUniform(config, quantization, plain);
  AddModelOptModules(config, quantization, said);
  return said;
}

void AddModelOptModules(const Config& config, const Config& quantization, Announcement& said) {
  const auto format_of = [&](const Config& module) {
    return ReadUniform(config, module.With("quant_method", "modelopt"), said.plain).linear;
  };
  const Config layers = quantization.Section({"quantized_layers"});
  std::map<uint64_t, std::vector<std::string>> alike;
  for (std::string& name : layers.KeyNames()) {
    const Config module = layers.Section({name});
    if (module.Has("quant_algo")) alike[module.Digest()].push_back(std::move(name));
  }
  for (auto& [digest, names] : alike) {
    const quant::WeightFormat format = format_of(layers.Section({names.front()}));
    said.modules.emplace_back(ModuleList(quantization, "quantized_layers", std::move(names)),
                              format);
  }
  // Beside block FP8, "FP8" says nothing new.
  const std::string experts = quantization.Text({"moe_quant_algo"}, "FP8");
  if (experts == "FP8") return;
  const quant::WeightFormat format = format_of(quantization.With("quant_algo", experts));
  if (alike.empty()) said.experts = format;
}

}  // namespace ringlet::model
