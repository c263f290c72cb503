#pragma once

#include <filesystem>
#include <stop_token>
#include <string>

namespace ringlet::model {

enum class ModelFiles {
  kConfig,  // Enough to plan.
  kLayout,  // Also the index or the container's lists, which name the weight files.
  kAll,     // Config, generation config, tokenizer, chat template and safetensors weights.
};

struct ModelRequest {
  std::string name;  // A folder, or a Hugging Face name such as "owner/model".
  std::string revision = "main";
  ModelFiles files = ModelFiles::kAll;
  bool refresh = false;  // Ask the hub even if the cache already holds the revision.
};

struct LocalModel {
  std::filesystem::path folder;  // Absolute.
  std::string commit;            // Empty unless the model came from the hub.
};

// Finds a model on this machine, downloading what is missing into the Hugging Face cache. Throws
// InputError for a model that does not exist or is not open to the user, and Error for a failure
// of the network or the disk, or soon after `stop` is requested.
LocalModel ResolveModel(const ModelRequest& request, const std::stop_token& stop = {});

// Whether this machine has all of its weights' files, so that ResolveModel need not download.
bool IsAtHand(const ModelRequest& request);

}  // namespace ringlet::model
