#include "core/units.h"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/error.h"

namespace ringlet::inline core {

int64_t ParseSize(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 9> kUnits = {{{"b", 1},
                                                                          {"kb", 1e3},
                                                                          {"mb", 1e6},
                                                                          {"gb", 1e9},
                                                                          {"tb", 1e12},
                                                                          {"kib", 0x1p10},
                                                                          {"mib", 0x1p20},
                                                                          {"gib", 0x1p30},
                                                                          {"tib", 0x1p40}}};
  std::string plain;
  for (const char c : text) {
    plain += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  plain.erase(0, plain.find_first_not_of(' '));
  plain.erase(plain.find_last_not_of(' ') + 1);
  const char* end = plain.data() + plain.size();
  double number = 0;
  const auto [rest, error] = std::from_chars(plain.data(), end, number, std::chars_format::fixed);
  std::string_view written(rest, end);
  if (written.starts_with(' ')) written.remove_prefix(1);
  for (const auto& [unit, scale] : kUnits) {
    const double bytes = number * scale;
    if (error == std::errc() && written == unit && bytes >= 1 && bytes < 0x1p56) {
      return std::llround(bytes);
    }
  }
  throw InputError(
      "'{}' is not a size. Write a positive number and a unit, such as 96GB or 121GiB.", text);
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / kKiB;
  size_t unit = 0;
  for (; value >= kKiB && unit + 1 < kUnits.size(); ++unit) value /= kKiB;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

}  // namespace ringlet::inline core
