#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace ringlet::model {

// Typed access to config.json and files like it. A key may have several spellings, and may be
// nested in `text_config`; null counts as absent. Every failure is an InputError that names the
// file and the key.
class Config {
 public:
  using Keys = std::initializer_list<std::string_view>;

  static Config Read(const std::filesystem::path& path);
  static Config Parse(std::string_view text, const std::string& origin);

  bool Has(std::string_view key) const;
  bool HasList(std::string_view key) const;
  std::vector<std::string> KeyNames() const;  // Sorted.

  // A whole number from 1 to `max`. Without a fallback it is required, as is a Number.
  int64_t Size(Keys keys, int64_t max, std::optional<int64_t> fallback = {}) const;
  // Finite and positive.
  double Positive(std::string_view key, std::optional<double> fallback = {}) const;
  double Number(std::string_view key, std::optional<double> fallback = {}) const;
  bool Flag(std::string_view key, bool fallback) const;
  std::string Text(Keys keys, std::optional<std::string> fallback = {}) const;
  // Empty if absent. A single value counts as a list of one.
  std::vector<int64_t> Integers(std::string_view key) const;
  std::vector<std::string> Texts(std::string_view key) const;
  // A nested object; an empty one if absent.
  Config Section(Keys keys) const;
  // A copy with one more string.
  Config With(std::string_view key, std::string_view text) const;
  // A copy in which the members of a JSON object, or of nothing, replace its own. Those under
  // `text_config` replace that section's.
  Config Overridden(std::string_view overrides) const;

  // Of the content, whatever its spacing and the order of its keys.
  uint64_t Digest() const;

  // Throws "<file>: <key> <problem>".
  [[noreturn]] void Refuse(std::string_view key, std::string_view problem) const;

 private:
  Config(nlohmann::json object, std::string origin, std::string prefix);

  std::pair<std::string_view, const nlohmann::json*> Find(Keys keys) const;
  template <class T, class Accepts>
  T Get(Keys keys, std::optional<T> fallback, std::string_view wanted, Accepts accepts) const;
  template <class T, class Accepts>
  std::vector<T> GetList(std::string_view key, std::string_view wanted, Accepts accepts) const;

  std::shared_ptr<const nlohmann::json> object_;
  std::string origin_;
  std::string prefix_;
};

}  // namespace ringlet::model
