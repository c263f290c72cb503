#include "cli/help/spelling.h"

#include <algorithm>

#include <fmt/format.h>

namespace ringlet::cli {
namespace {

// The fewest letters to add, drop, change or swap.
size_t SlipsBetween(std::string_view a, std::string_view b) {
  std::vector slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = slips[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      least = std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1,
                        slips[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, slips[i - 2][j - 2] + 1);
    }
  }
  return slips.back().back();
}

std::string_view WithoutDashes(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('-'), name.size()));
}

}  // namespace

std::string DidYouMean(std::string_view typed, const std::vector<std::string>& names) {
  constexpr size_t kMostSlips = 3, kMostGuesses = 3, kShortestStart = 3;
  if (std::ranges::count(names, typed) > 0) return "";
  const std::string_view word = WithoutDashes(typed);
  const size_t allowed = std::min((word.size() + 1) / 4, kMostSlips);
  std::vector<std::vector<std::string>> by_slips(allowed +
                                                 2);  // The last has those that it starts.
  for (const std::string& name : names) {
    const std::string_view other = WithoutDashes(name);
    if (word.size() > other.size() + allowed) continue;
    if (const size_t slips = SlipsBetween(word, other); slips <= allowed) {
      by_slips[slips].push_back(name);
    } else if (word.size() >= kShortestStart && other.starts_with(word)) {
      by_slips.back().push_back(name);
    }
  }
  for (std::vector<std::string>& guesses : by_slips) {
    guesses.resize(std::min(guesses.size(), kMostGuesses));
    if (!guesses.empty()) return fmt::format(" Did you mean {}?", fmt::join(guesses, " or "));
  }
  return "";
}

}  // namespace ringlet::cli
