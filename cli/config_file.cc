#include "cli/config_file.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/os/file.h"
#include "core/units.h"

namespace ringlet::cli {
namespace {

constexpr const char* kRemedy = "Write one `flag: value` on each line.";

std::string PlaceOf(const std::string& path, const YAML::Mark& mark) {
  return fmt::format("{}, line {}", path, mark.line + 1);
}

// A flag that takes a JSON object of numbers and words may be given them as a map.
std::string JsonOf(const YAML::Node& map) {
  nlohmann::json object = nlohmann::json::object();
  for (const auto& entry : map) {
    nlohmann::json& value = object[entry.first.Scalar()];
    if (entry.second.IsNull()) continue;
    value = nlohmann::json::parse(entry.second.Scalar(), nullptr, /*allow_exceptions=*/false);
    if (!value.is_number()) value = entry.second.Scalar();
  }
  return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Setting ReadSetting(const std::string& path, const YAML::Node& key, const YAML::Node& value) {
  Setting setting{key.Scalar(), {}, PlaceOf(path, key.Mark())};
  std::ranges::replace(setting.name, '_', '-');
  if (value.IsMap() && setting.name == "speculative-config") {
    setting.values.push_back(JsonOf(value));
    return setting;
  }
  const auto add = [&](const YAML::Node& item) {
    if (!item.IsScalar())
      throw InputError("{}: {} needs a value, or a list of them. {}", setting.place, setting.name,
                       kRemedy);
    setting.values.push_back(item.Scalar());
  };
  if (!value.IsSequence()) add(value);
  for (const YAML::Node& item : value) add(item);
  return setting;
}

}  // namespace

std::vector<Setting> ReadConfigFile(const std::string& path) {
  std::vector<YAML::Node> documents;
  try {
    documents = YAML::LoadAll(ReadFile(path, kMiB));
  } catch (const YAML::Exception& error) {
    throw InputError("{} is not YAML: {}. {}", PlaceOf(path, error.mark), error.msg, kRemedy);
  }
  std::vector<Setting> settings;
  for (const YAML::Node& document : documents) {
    if (!document.IsMap() && !document.IsNull())
      throw InputError("{} is not a YAML map. {}", path, kRemedy);
    for (const auto& entry : document) {
      Setting setting = ReadSetting(path, entry.first, entry.second);
      if (std::ranges::count(settings, setting.name, &Setting::name) > 0) {
        throw InputError("{}: {} is given twice. Keep one.", setting.place, setting.name);
      }
      settings.push_back(std::move(setting));
    }
  }
  return settings;
}

}  // namespace ringlet::cli
