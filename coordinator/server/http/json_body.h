#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "core/field_error.h"

namespace ringlet::coordinator {

// The order of keys matters: a tool's schema reaches the prompt as it was written.
using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, as an error may quote, are replaced.
std::string Dump(const Json& value);

// A value in a request, and its path. Null counts as absent. Failures throw FieldError.
class Field {
 public:
  Field(const Json& value, std::string path) : value_(&value), path_(std::move(path)) {}

  const Json& json() const { return *value_; }
  const std::string& path() const { return path_; }
  explicit operator bool() const { return !value_->is_null(); }

  // A member of an object, or of nothing.
  Field operator[](std::string_view key) const;

  std::optional<bool> Flag() const;
  std::optional<float> Number() const;
  std::optional<std::string> Text() const;
  std::string RequiredText() const;
  std::optional<int64_t> Integer(int64_t least = INT32_MIN, int64_t most = INT32_MAX) const;
  // These two are empty if it is absent.
  std::vector<int32_t> TokenIds() const;
  std::vector<Field> Items(size_t most = SIZE_MAX) const;

  // `wanted` is such as "a string".
  [[noreturn]] void Refuse(std::string_view wanted) const;

 private:
  const Json* value_;
  std::string path_;
};

// The JSON object in a request's body.
class JsonBody {
 public:
  static constexpr size_t kMaxDepth = 64;
  static constexpr size_t kMaxMembers = 1024;  // Of one object, since finding a key is linear.
  static constexpr size_t kMaxValues = size_t{1} << 22;

  // Throws InputError, which is a FieldError if the fault lies within a field.
  explicit JsonBody(std::string_view text);

  Field operator[](std::string_view key) const { return Field(object_, "")[key]; }
  const Json& object() const { return object_; }
  // True for a null too.
  bool Has(const std::string& key) const { return object_.contains(key); }

 private:
  Json object_;
};

}  // namespace ringlet::coordinator
