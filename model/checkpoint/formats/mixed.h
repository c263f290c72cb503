#pragma once

#include "model/checkpoint/formats/format.h"

// Packs whose modules have different formats. All of this throws InputError for one that we cannot
// read.
namespace ringlet::model {

inline constexpr std::string_view kMixedPrecision = "MIXED_PRECISION";

// As ReadUniform, and then compressed-tensors' groups or ModelOpt's modules.
Announcement ReadMixed(const Config& config, const Config& quantization,
                       const quant::WeightFormat& plain);

// From `quantized_layers`, or else `moe_quant_algo`. They may stand beside any `quant_method`.
void AddModelOptModules(const Config& config, const Config& quantization, Announcement& said);

}  // namespace ringlet::model
