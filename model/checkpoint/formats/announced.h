#pragma once

#include "model/checkpoint/formats/format.h"
#include "model/description.h"

namespace ringlet::model {

// Gives each tensor the format that the config's dtype and `quantization_config` suggest. It is
// exact for the checkpoints that the models' makers publish; only headers are sure. Throws
// InputError for a method that we cannot read.
void AnnounceFormats(const Config& config, ModelDescription& model);

// The same from one of kQuantizationFiles. Where the config has its own, that one counts, but for
// the modules to which `file` gives a format.
void AnnounceFormatsBeside(const Config& config, const Config& file, ModelDescription& model);

// Throws InputError if `quantization` announces a format that we cannot read.
Announcement ReadAnnouncement(const Config& config, const Config& quantization,
                              const quant::WeightFormat& plain);

// The same by the first format that it announces, whatever it says of single modules.
Announcement ReadUniform(const Config& config, const Config& quantization,
                         const quant::WeightFormat& plain);

// Gives `format` to linear layers and experts, with the exceptions that `quantization` lists.
void AnnounceLinear(const quant::WeightFormat& format, const Config& quantization,
                    Announcement& said);

// The `weights` of the group of compressed-tensors that is being read. Empty if there is none.
inline constexpr std::string_view kGroupBeingRead = "config_group";
Config CompressedTensorsWeights(const Config& quantization);

// The first spelling that is the tensor and nothing more, or null.
const Spelling* OwnSpelling(const TensorSpec& tensor);

}  // namespace ringlet::model
