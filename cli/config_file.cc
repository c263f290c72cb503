#include "cli/config_file.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>

#include <nlohmann/json.hpp>

#include "cli/expansion.h"
#include "core/error.h"
#include "core/os/file.h"
#include "core/units.h"

namespace ringlet::cli {
namespace {

constexpr const char* kRemedy = "Write one `flag: value` on each line.";

std::string PlaceOf(const std::string& path, const YAML::Mark& mark) {
  return fmt::format("{}, line {}", path, mark.line + 1);
}

std::string ExpandAt(const std::string& place, const std::string& text) {
  try {
    return ExpandVariables(text);
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
}

// A flag that takes a JSON object may be given a map. An alias can make a map hold itself.
nlohmann::json JsonOf(const std::string& place, const YAML::Node& node, int& nodes_left) {
  if (--nodes_left < 0) throw InputError("{}: the map is too large. Shorten it.", place);
  nlohmann::json value;
  if (node.IsScalar()) {
    const std::string text = ExpandAt(place, node.Scalar());
    value = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (bool flag = false;
        node.Tag() == "?" && text.size() > 3 && YAML::convert<bool>::decode(node, flag))
      return flag;
    return value.is_number() ? value : nlohmann::json(text);
  }
  if (!node.IsNull()) value = node.IsMap() ? nlohmann::json::object() : nlohmann::json::array();
  for (const auto& entry : node) {
    nlohmann::json& member = node.IsMap() ? value[entry.first.Scalar()] : value.emplace_back();
    member = JsonOf(place, node.IsMap() ? entry.second : entry, nodes_left);
  }
  return value;
}

bool TakesJson(const std::string& name) {
  return name.ends_with("-config") || name.ends_with("-kwargs") || name == "hf-overrides" ||
         name == "limit-mm-per-prompt";
}

Setting ReadSetting(const std::string& path, const YAML::Node& key, const YAML::Node& value) {
  Setting setting{
      key.Scalar(), {}, value.IsScalar() && value.Tag() == "?", PlaceOf(path, key.Mark())};
  std::ranges::replace(setting.name, '_', '-');
  if (value.IsMap() && TakesJson(setting.name)) {
    int nodes_left = 1024;
    setting.texts.push_back(JsonOf(setting.place, value, nodes_left)
                                .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    return setting;
  }
  const auto add = [&](const YAML::Node& item) {
    if (!item.IsScalar())
      throw InputError("{}: {} needs a value, or a list of them. {}", setting.place, setting.name,
                       kRemedy);
    setting.texts.push_back(item.Scalar());
  };
  if (!value.IsSequence()) add(value);
  for (const YAML::Node& item : value) add(item);
  return setting;
}

}  // namespace

std::vector<std::string> SplitAtCommas(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream >> std::ws, part, ',');) {
    part.erase(part.find_last_not_of(" \t") + 1);
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

std::vector<std::string> Setting::Values(bool takes_list) const {
  const bool is_secret = name == "api-key" || name == "cluster-token";
  std::vector<std::string> values;
  for (const std::string& text :
       bare&& takes_list && !is_secret ? SplitAtCommas(texts.front()) : texts) {
    // A template that is written out is the model's text, dollars and all.
    const bool is_jinja = name == "chat-template" && (text.find("{{") != std::string::npos ||
                                                      text.find("{%") != std::string::npos);
    values.push_back(is_jinja ? text : ExpandAt(place, is_secret ? text : ExpandHome(text)));
  }
  return values;
}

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
