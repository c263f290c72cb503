#include "coordinator/server/frontend/chat_defaults.h"

#include <algorithm>
#include <array>

#include "text/chat/members.h"

namespace ringlet::coordinator {

void ApplyChatDefaults(const nlohmann::ordered_json& kwargs, text::Conversation& conversation) {
  constexpr std::array kSwitches = {"thinking", "enable_thinking", "thinking_mode"};
  nlohmann::ordered_json& own = conversation.chat_template_kwargs;
  if (!own.is_null() && !own.is_object()) return;  // It will be refused.
  const auto sets = [&](std::string_view key) { return !text::Member(own, key).is_null(); };
  const bool has_effort = !conversation.reasoning_effort.is_null() || sets("reasoning_effort");
  const bool decides = has_effort || conversation.thinking || std::ranges::any_of(kSwitches, sets);
  for (const auto& [key, value] : kwargs.items()) {
    if (sets(key) || (decides && std::ranges::count(kSwitches, key) > 0)) continue;
    if (key != "reasoning_effort" || !has_effort) own[key] = value;
  }
}

}  // namespace ringlet::coordinator
