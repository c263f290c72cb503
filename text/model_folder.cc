#include "text/model_folder.h"

#include "core/os/file.h"

namespace ringlet::text {

std::filesystem::path MetadataFile(const std::filesystem::path& folder, std::string_view name) {
  const std::filesystem::path nested = folder / kMetadataFolder / name;
  return !Present(folder / name) && Present(nested) ? nested : folder / name;
}

}  // namespace ringlet::text
