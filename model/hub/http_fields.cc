#include "model/hub/http_fields.h"

#include <algorithm>
#include <charconv>
#include <ctime>
#include <string>

namespace ringlet::model::hub {
namespace {

using std::chrono::seconds;

// Removes the text up to the first `separator`, and that too, from `rest`.
std::string_view TakeUntil(std::string_view& rest, char separator) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(taken.size() + 1, rest.size()));
  return TrimSpace(taken);
}

// "Wed, 21 Oct 2015 07:28:00 GMT", as seconds since 1970.
std::optional<int64_t> ParseDate(std::string_view text) {
  const std::string terminated(text);
  std::tm parts = {};
  const char* rest = strptime(terminated.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &parts);
  if (rest != terminated.c_str() + terminated.size()) return std::nullopt;
  return timegm(&parts);
}

}  // namespace

std::optional<int64_t> ParseCount(std::string_view text) {
  int64_t count = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || rest != text.end() || count < 0 || count > kMaxCount) {
    return std::nullopt;
  }
  return count;
}

std::optional<int64_t> ParseRangeStart(std::string_view content_range) {
  if (TakeUntil(content_range, ' ') != "bytes") return std::nullopt;
  return ParseCount(TakeUntil(content_range, '-'));
}

std::optional<seconds> ParseRateLimit(std::string_view rate_limit) {
  std::optional<seconds> longest;
  while (!rate_limit.empty()) {
    std::optional<int64_t> remaining;
    std::optional<int64_t> reset;
    for (std::string_view quota = TakeUntil(rate_limit, ','); !quota.empty();) {
      std::string_view parameter = TakeUntil(quota, ';');
      const std::string_view key = TakeUntil(parameter, '=');
      if (key == "r") remaining = ParseCount(TrimSpace(parameter));
      if (key == "t") reset = ParseCount(TrimSpace(parameter));
    }
    if (remaining == 0 && reset) longest = std::max(longest.value_or(seconds(0)), seconds(*reset));
  }
  return longest;
}

std::optional<seconds> ParseRetryAfter(std::string_view retry_after, std::string_view date) {
  if (const std::optional<int64_t> count = ParseCount(retry_after)) return seconds(*count);
  const std::optional<int64_t> then = ParseDate(retry_after);
  const std::optional<int64_t> now = ParseDate(date);
  if (!then || !now) return std::nullopt;
  return seconds(std::max<int64_t>(*then - *now, 0));
}

std::string_view TrimSpace(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

}  // namespace ringlet::model::hub
