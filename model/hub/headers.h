#pragma once

#include <string>
#include <vector>

#include "model/checkpoint/safetensors.h"
#include "model/hub/settings.h"

namespace ringlet::model::hub {

struct Headers {
  std::vector<FileHeader> files;  // Of every weight file, or of none.
  std::string obstacle;           // Why there are none.
};

// The headers of a model's weight files at a commit, without the weights. Files in the cache are
// read there, and each of the others takes a HEAD and two range requests. What the network or the
// hub withholds is an obstacle; a damaged header, index or container throws InputError.
Headers FetchHeaders(const std::string& model, const std::string& commit, const Settings& settings);

}  // namespace ringlet::model::hub
