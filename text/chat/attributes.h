#pragma once

#include <string>
#include <string_view>

// The value of an attribute in quotes, as Kimi K3 writes it: only & and " are escaped.
namespace ringlet::text {

inline std::string EscapeAttribute(std::string_view value) {
  std::string escaped;
  for (const char byte : value) {
    escaped += byte == '&' ? "&amp;" : byte == '"' ? "&quot;" : std::string{byte};
  }
  return escaped;
}

inline std::string UnescapeAttribute(std::string_view escaped) {
  std::string value;
  while (!escaped.empty()) {
    const bool ampersand = escaped.starts_with("&amp;"), quote = escaped.starts_with("&quot;");
    value += quote ? '"' : escaped.front();
    escaped.remove_prefix(ampersand || quote ? escaped.find(';') + 1 : 1);
  }
  return value;
}

}  // namespace ringlet::text
