#include "model/hub/listing.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json_file.h"
#include "model/hub/names.h"

namespace ringlet::model::hub {

std::optional<Listing> ParseListing(std::string_view text) {
  try {
    const nlohmann::json info = ParseJsonObject(text, "The list of files");
    Listing listing{.commit = info.at("sha").get<std::string>()};
    for (const nlohmann::json& file : info.at("siblings")) {
      listing.files.insert(file.at("rfilename").get<std::string>());
    }
    return listing;
  } catch (const InputError&) {
    return std::nullopt;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

std::optional<FileNames> ReadCachedTree(const std::filesystem::path& path) {
  try {
    const nlohmann::json tree = ReadJsonObject(path);
    if (tree.at("format_version") != 1 || !tree.at("files").is_object()) return std::nullopt;
    FileNames files;
    for (const auto& entry : tree.at("files").items()) files.insert(entry.key());
    return files;
  } catch (const InputError&) {
    return std::nullopt;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

FileNames ReadWeightNames(const std::filesystem::path& index) {
  const nlohmann::json document = ReadJsonObject(index);
  const auto weight_map = document.find("weight_map");
  if (weight_map == document.end() || !weight_map->is_object() || weight_map->empty()) {
    throw InputError("{} lists no weights under weight_map. Choose another revision or model.",
                     index.string());
  }
  FileNames files;
  for (const nlohmann::json& value : *weight_map) {
    const std::string file = value.is_string() ? value.get<std::string>() : value.dump();
    if (!IsSafePath(file) || !file.ends_with(".safetensors")) {
      throw InputError(
          "{} names '{}', which is not a safetensors file inside the model's folder. Choose "
          "another revision or model.",
          index.string(), Printable(file));
    }
    files.insert(file);
  }
  return files;
}

}  // namespace ringlet::model::hub
