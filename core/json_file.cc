#include "core/json_file.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/os/file.h"
#include "core/units.h"

namespace ringlet::inline core {
namespace {

constexpr int64_t kMaxFileBytes = 256 * kMiB;
constexpr int kMaxDepth = 64;

// Replaces Python's non-finite numbers, and bounds the nesting: printing a value recurses.
std::string ToStrictJson(std::string_view text, std::string_view origin) {
  std::string strict;
  strict.reserve(text.size());
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      strict += c;
      if (c == '\\' && i + 1 < text.size()) strict += text[++i];
      in_string = c != '"';
      continue;
    }
    in_string = c == '"';
    if (c == '}' || c == ']') --depth;
    if ((c == '{' || c == '[') && ++depth > kMaxDepth) {
      throw InputError("{} nests deeper than {} levels. Check that it is the right file.", origin,
                       kMaxDepth);
    }
    size_t word_size = 0;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (c == word[0] && text.substr(i).starts_with(word)) word_size = word.size();
    }
    if (word_size == 0) {
      strict += c;
    } else {
      strict += "null";
      i += word_size - 1;
    }
  }
  return strict;
}

}  // namespace

nlohmann::json ParseJsonObject(std::string_view text, std::string_view origin) {
  if (text.substr(0, 4).find('\0') != std::string_view::npos) {
    throw InputError("{} is not UTF-8 text; it may be UTF-16. Save it as UTF-8.", origin);
  }
  nlohmann::json value;
  try {
    value = nlohmann::json::parse(ToStrictJson(text, origin));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    throw InputError("{} is not valid JSON ({}). Correct it or download it again.", origin,
                     what.substr(what.find(' ') + 1, 200));
  }
  if (!value.is_object()) {
    throw InputError("{} should hold a JSON object but holds {}. Check that it is the right file.",
                     origin, value.type_name());
  }
  return value;
}

nlohmann::json ReadJsonObject(const std::filesystem::path& path) {
  const std::string text = ReadFile(path, kMaxFileBytes);
  RefuseLfsPointer(text, path);
  return ParseJsonObject(text, path.string());
}

nlohmann::json WithIntegers(nlohmann::json value, std::initializer_list<std::string_view> reals) {
  for (std::vector<nlohmann::json*> left = {&value}; !left.empty();) {
    nlohmann::json& next = *left.back();
    left.pop_back();
    if (next.is_structured()) {
      for (const auto& member : next.items()) {
        if (std::ranges::count(reals, member.key()) == 0) left.push_back(&member.value());
      }
    } else if (next.is_number_float()) {
      const double number = next;
      if (std::trunc(number) != number || std::abs(number) >= 0x1p63)
        throw InputError("it has {} where an integer belongs", number);
      next = static_cast<int64_t>(number);
    }
  }
  return value;
}

void RefuseLfsPointer(std::string_view start, const std::filesystem::path& path) {
  if (start.starts_with("version https://git-lfs")) {
    throw InputError("{} is a Git LFS pointer, not the file itself. Run `git lfs pull` in {}.",
                     path.string(), path.parent_path().string());
  }
}

}  // namespace ringlet::inline core
