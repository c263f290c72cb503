#include "model/hub/hub.h"

#include <algorithm>

#include "core/error.h"
#include "core/os/file.h"
#include "model/checkpoint/layout.h"
#include "model/hub/names.h"
#include "model/hub/settings.h"
#include "model/hub/snapshot.h"

namespace ringlet::model {

namespace fs = std::filesystem;

LocalModel ResolveModel(const ModelRequest& request, const std::stop_token& stop) {
  std::error_code error;
  const fs::file_status status = fs::status(request.name, error);
  if (fs::is_directory(status)) return {.folder = fs::absolute(request.name)};
  if (fs::exists(status)) {
    throw InputError(
        "{} is a file, not a folder. Give the folder that holds config.json and the safetensors "
        "weights.",
        request.name);
  }
  if (!hub::IsModelName(request.name)) {
    throw InputError(
        "Cannot open the folder '{}': {}. Give a model's folder, or a Hugging Face name of the "
        "form owner/model.",
        hub::Printable(request.name), error.message());
  }
  const hub::Settings settings = hub::ReadSettings();
  hub::Backoff backoff(settings);
  return hub::ResolveSnapshot(request, settings, backoff, stop);
}

bool IsAtHand(const ModelRequest& request) try {
  std::error_code absent;
  if (fs::is_directory(request.name, absent)) {
    const std::vector<fs::path> files = ListSafetensors(request.name);
    return !files.empty() && std::ranges::all_of(files, Present);
  }
  if (!hub::IsModelName(request.name)) return false;
  hub::Settings settings = hub::ReadSettings();
  settings.offline = true;
  hub::Backoff backoff(settings);
  hub::ResolveSnapshot(request, settings, backoff, {});
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace ringlet::model
