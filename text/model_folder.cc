#include "text/model_folder.h"

#include "core/os/file.h"

namespace ringlet::text {

std::filesystem::path MetadataFile(const std::filesystem::path& folder, std::string_view name) {
  const std::filesystem::path nested = folder / kMetadataFolder / name;
  return !Present(folder / name) && Present(nested) ? nested : folder / name;
}

std::filesystem::path TokenizerFile(const std::filesystem::path& folder) {
  const std::filesystem::path json = MetadataFile(folder, kTokenizerJsonFile);
  const std::filesystem::path tiktoken = MetadataFile(folder, kTiktokenFile);
  return !Present(json) && Present(tiktoken) ? tiktoken : json;
}

}  // namespace ringlet::text
