#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

namespace ringlet::text {

// Null if `object` lacks `key` or is no object.
template <class Json>
const Json& Member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(std::string(key));
  return found == object.end() ? null : *found;
}

// Empty if `value` is no string.
template <class Json>
const std::string& TextOf(const Json& value) {
  static const std::string empty;
  return value.is_string() ? value.template get_ref<const std::string&>() : empty;
}

}  // namespace ringlet::text
