#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

// The values of response headers. Each parser gives nothing for text that it does not understand.
namespace ringlet::model::hub {

// Far above any file, and low enough that sums and products of these numbers cannot overflow.
inline constexpr int64_t kMaxCount = int64_t{1} << 48;

std::optional<int64_t> ParseCount(std::string_view text);

// The first byte of a Content-Range such as "bytes 100-199/5000".
std::optional<int64_t> ParseRangeStart(std::string_view content_range);

// The time until every spent quota of a RateLimit is renewed: 55 s for `"api";r=0;t=55`. The hub
// sends this header with every response, so a quota with requests remaining does not count.
std::optional<std::chrono::seconds> ParseRateLimit(std::string_view rate_limit);

// Retry-After is in seconds, or is a date, which is measured from the response's own Date.
std::optional<std::chrono::seconds> ParseRetryAfter(std::string_view retry_after,
                                                    std::string_view date);

std::string_view TrimSpace(std::string_view text);

}  // namespace ringlet::model::hub
