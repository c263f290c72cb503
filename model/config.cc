#include "model/config.h"

#include <cmath>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/hash.h"
#include "core/json_file.h"

namespace ringlet::model {
namespace {

using nlohmann::json;

std::string Mismatch(const json& value, std::string_view wanted) {
  return fmt::format("is {:.60}, but should be {}. Correct it or download the file again.",
                     value.dump(-1, ' ', /*ensure_ascii=*/true), wanted);
}

}  // namespace

Config::Config(json object, std::string origin, std::string prefix)
    : object_(std::make_shared<const json>(std::move(object))),
      origin_(std::move(origin)),
      prefix_(std::move(prefix)) {}

Config Config::Read(const std::filesystem::path& path) {
  return {ReadJsonObject(path), path.string(), ""};
}

Config Config::Parse(std::string_view text, const std::string& origin) {
  return {ParseJsonObject(text, origin), origin, ""};
}

Config Config::Overridden(std::string_view overrides) const {
  if (overrides.empty()) return *this;
  json object = *object_;
  const json given = ParseJsonObject(overrides, "The overrides");
  for (const auto& [key, value] : given.items()) {
    if (key == "text_config" && value.is_object() && object[key].is_object()) {
      object[key].update(value);
    } else {
      object[key] = value;
    }
  }
  return {std::move(object), origin_ + " with its overrides", prefix_};
}

std::pair<std::string_view, const json*> Config::Find(Keys keys) const {
  const auto nested = object_->find("text_config");
  for (const json* scope : {object_.get(), nested == object_->end() ? object_.get() : &*nested}) {
    for (const std::string_view key : keys) {
      const auto found = scope->find(key);
      if (found != scope->end() && !found->is_null()) return {key, &*found};
    }
  }
  return {*keys.begin(), nullptr};
}

template <class T, class Accepts>
T Config::Get(Keys keys, std::optional<T> fallback, std::string_view wanted,
              Accepts accepts) const {
  const auto [key, value] = Find(keys);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr) {
    Refuse(key, "is missing. Add it, with the value that the model's makers give.");
  }
  if (!accepts(*value)) Refuse(key, Mismatch(*value, wanted));
  return value->template get<T>();
}

template <class T, class Accepts>
std::vector<T> Config::GetList(std::string_view key, std::string_view wanted,
                               Accepts accepts) const {
  const json* value = Find({key}).second;
  if (value == nullptr) return {};
  std::vector<T> list;
  for (const json& item : value->is_array() ? *value : json::array({*value})) {
    if (!accepts(item)) Refuse(key, Mismatch(*value, wanted));
    list.push_back(item.get<T>());
  }
  return list;
}

bool Config::Has(std::string_view key) const { return Find({key}).second != nullptr; }

bool Config::HasList(std::string_view key) const {
  return Has(key) && Find({key}).second->is_array();
}

std::vector<std::string> Config::KeyNames() const {
  std::vector<std::string> names;
  for (const auto& item : object_->items()) names.push_back(item.key());
  return names;
}

int64_t Config::Size(Keys keys, int64_t max, std::optional<int64_t> fallback) const {
  return Get(keys, fallback, fmt::format("a whole number from 1 to {}", max), [&](const json& v) {
    const double size = v.is_number() ? v.get<double>() : 0;
    return size >= 1 && size <= static_cast<double>(max) && size == std::floor(size);
  });
}

double Config::Positive(std::string_view key, std::optional<double> fallback) const {
  return Get({key}, fallback, "a positive number", [](const json& v) {
    return v.is_number() && v.get<double>() > 1e-37 && v.get<double>() < 1e38;
  });
}

double Config::Number(std::string_view key, std::optional<double> fallback) const {
  return Get({key}, fallback, "a number", [](const json& v) { return v.is_number(); });
}

bool Config::Flag(std::string_view key, bool fallback) const {
  return Get<bool>({key}, fallback, "true or false", [](const json& v) { return v.is_boolean(); });
}

std::string Config::Text(Keys keys, std::optional<std::string> fallback) const {
  return Get(keys, std::move(fallback), "a string", [](const json& v) { return v.is_string(); });
}

std::vector<int64_t> Config::Integers(std::string_view key) const {
  return GetList<int64_t>(key, "whole numbers",
                          [](const json& v) { return v.is_number_integer(); });
}

std::vector<std::string> Config::Texts(std::string_view key) const {
  return GetList<std::string>(key, "strings", [](const json& v) { return v.is_string(); });
}

Config Config::Section(Keys keys) const {
  const auto [key, value] = Find(keys);
  if (value != nullptr && !value->is_object()) Refuse(key, Mismatch(*value, "an object"));
  return {value != nullptr ? *value : json::object(), origin_, fmt::format("{}{}.", prefix_, key)};
}

Config Config::With(std::string_view key, std::string_view text) const {
  json object = *object_;
  object[key] = text;
  return {std::move(object), origin_, prefix_};
}

uint64_t Config::Digest() const { return MixText(0, object_->dump()); }

void Config::Refuse(std::string_view key, std::string_view problem) const {
  throw InputError("{}: {}{} {}", origin_, prefix_, key, problem);
}

}  // namespace ringlet::model
