#include "model/hub/names.h"

#include <algorithm>

#include <fmt/core.h>

namespace ringlet::model::hub {
namespace {

bool IsHex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool IsControl(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7F; }

// The cache writes the slash of a name as "--", so a name that held one would be ambiguous.
bool IsNamePart(std::string_view text) {
  constexpr size_t kMaxSize = 96;
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  return !text.empty() && text.size() <= kMaxSize && text[0] != '.' && text[0] != '-' &&
         text.find_first_not_of(kAllowed) == std::string_view::npos &&
         text.find("--") == std::string_view::npos && text.find("..") == std::string_view::npos;
}

}  // namespace

bool IsModelName(std::string_view text) {
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && IsNamePart(text.substr(0, slash)) &&
         IsNamePart(text.substr(slash + 1));
}

bool IsCommit(std::string_view text) { return text.size() == 40 && IsHex(text); }

bool IsEtag(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && IsHex(text);
}

bool IsSafePath(std::string_view text) {
  if (std::ranges::any_of(text, [](char c) { return IsControl(c) || c == '\\'; })) return false;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find('/', begin), text.size());
    const std::string_view part = text.substr(begin, end - begin);
    if (part.empty() || part == "." || part == "..") return false;
    begin = end + 1;
  }
  return true;
}

std::string Printable(std::string_view text) {
  constexpr size_t kMaxSize = 200;
  std::string printable;
  for (const char c : text.substr(0, kMaxSize)) {
    printable += IsControl(c) ? fmt::format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  return text.size() > kMaxSize ? printable + "..." : printable;
}

}  // namespace ringlet::model::hub
