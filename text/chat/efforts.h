#pragma once

#include <array>
#include <set>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace ringlet::text {

struct EffortWord {
  std::string_view word;
  int number = 0;  // Its place on the scale of efforts from 1 to 100.
};
inline constexpr auto kEffortWords = std::to_array<EffortWord>({{"none", 0},
                                                                {"minimal", 25},
                                                                {"low", 50},
                                                                {"medium", 64},
                                                                {"high", 76},
                                                                {"xhigh", 88},
                                                                {"max", 100}});

// `effort` is a word or a number, as CheckedConversation has it. Gives the nearest of `taken`, and
// of two the higher. Only "none" itself becomes "none". Gives `effort` if there is no other.
nlohmann::ordered_json NearestEffort(const nlohmann::ordered_json& effort,
                                     const std::set<std::string_view>& taken);

}  // namespace ringlet::text
