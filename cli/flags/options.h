#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "core/clock.h"

// Kinds of flag. Only this folder includes CLI11, which is slow to compile.
namespace ringlet::cli {

inline constexpr int64_t kMaxTokens = int64_t{1} << 30;

template <class T>
using Choices = std::vector<std::pair<std::string, T>>;

// A flag that takes one of some names. The first is the default.
template <class T>
void AddChoice(CLI::App& app, const std::string& flag, const Choices<T>& choices,
               const std::string& help, const std::function<void(T)>& set) {
  std::vector<std::string> names;
  for (const auto& [name, value] : choices) names.push_back(name);
  app.add_option_function<std::string>(
         flag,
         [=](const std::string& chosen) {
           for (const auto& [name, value] : choices) {
             if (name == chosen) set(value);
           }
         },
         help)
      ->check(CLI::IsMember(names))
      ->default_str(names.front());
}

// CLI11 would read 010 as octal, and -1 as the largest unsigned number.
inline std::string ToDecimal(std::string& text) {
  if (text.empty() || text.find_first_not_of("0123456789") != std::string::npos) {
    return text + " is out of range. Use a whole number from 0 up";
  }
  text.erase(0, std::min(text.find_first_not_of('0'), text.size() - 1));
  return "";
}

template <class T>
CLI::Option* AddOptional(CLI::App& app, const std::string& flag, std::optional<T>& target,
                         const std::string& help) {
  return app.add_option_function<T>(flag, [&target](const T& value) { target = value; }, help);
}

inline void AddSeconds(CLI::App& app, const std::string& flag, Duration& target, int least,
                       const std::string& help) {
  app.add_option_function<int>(
         flag, [&target](int seconds) { target = std::chrono::seconds(seconds); },
         "Seconds " + help)
      ->check(CLI::Range(least, 86400))
      ->default_str(std::to_string(target / std::chrono::seconds(1)));
}

}  // namespace ringlet::cli
