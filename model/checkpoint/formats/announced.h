#pragma once

#include "model/description.h"

namespace ringlet::model {

// Gives each tensor the format that the config's dtype and `quantization_config` suggest. It is
// exact for the checkpoints that the models' makers publish; only headers are sure. Throws
// InputError for a method that we cannot read.
void AnnounceFormats(const Config& config, ModelDescription& model);

// The first spelling that is the tensor and nothing more, or null.
const Spelling* OwnSpelling(const TensorSpec& tensor);

}  // namespace ringlet::model
