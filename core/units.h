#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ringlet::inline core {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

constexpr int64_t DivideUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
constexpr int64_t RoundUp(int64_t value, int64_t unit) { return DivideUp(value, unit) * unit; }

// Reads "96GB", "121GiB" or "1.5 tb". The unit is required. Throws InputError.
int64_t ParseSize(std::string_view text);

// "512 B", "20.0 KiB", "1.5 GiB".
std::string FormatBytes(int64_t bytes);

}  // namespace ringlet::inline core
