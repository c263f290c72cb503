#pragma once

#include <stop_token>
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
                          const model::CheckpointOptions& options = {},
                          const model::GenerationOptions& generation = {});

  // `source` with the files' digests and the release. It reads every file whose digest is not
  // remembered. Throws InputError if the release cannot be told, or a file has changed since Open.
  // A stop or a stalled disk throws Error, even if a read never returns.
  proto::ModelSource Identify(const std::stop_token& stop) const;

  std::string name;  // As the user gave it.
  std::filesystem::path folder;
  model::CheckpointOptions options;
  proto::ModelSource source;      // Identified already, unless that would have taken long.
  std::vector<FileStamp> stamps;  // Of the files, when `description` was read from them.
  model::ModelDescription description;
  model::GenerationDefaults defaults;
  text::Tokenizer tokenizer;
};

}  // namespace ringlet::coordinator
