#pragma once

#include <string>

#include "model/checkpoint/checkpoint.h"
#include "model/generation_defaults.h"
#include "proto/messages.h"
#include "text/tokenizer/tokenizer.h"

namespace ringlet::coordinator {

// All that the coordinator knows of its model. It holds no weights.
struct ServedModel {
  // Finds or downloads the model and checks every header. Throws InputError.
  static ServedModel Open(const std::string& name, const std::string& revision,
                          const model::CheckpointOptions& options = {});

  std::string name;  // As the user gave it.
  std::filesystem::path folder;
  proto::ModelSource source;
  model::ModelDescription description;
  model::GenerationDefaults defaults;
  text::Tokenizer tokenizer;
};

}  // namespace ringlet::coordinator
