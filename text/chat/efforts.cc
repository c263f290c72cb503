#include "text/chat/efforts.h"

#include <cstdlib>

#include "text/chat/members.h"

namespace ringlet::text {

nlohmann::ordered_json NearestEffort(const nlohmann::ordered_json& effort,
                                     const std::set<std::string_view>& taken) {
  int wanted = effort.is_number() ? effort.get<int>() : 0;
  for (const auto& [word, number] : kEffortWords) {
    if (word == TextOf(effort)) wanted = number;
  }
  const EffortWord* nearest = nullptr;
  for (const EffortWord& each : kEffortWords) {
    if (!taken.contains(each.word) || (each.number == 0 && wanted > 0)) continue;
    if (nearest == nullptr ||
        std::abs(each.number - wanted) <= std::abs(nearest->number - wanted)) {
      nearest = &each;
    }
  }
  return nearest == nullptr ? effort : nlohmann::ordered_json(nearest->word);
}

}  // namespace ringlet::text
