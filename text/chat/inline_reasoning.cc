#include "text/chat/inline_reasoning.h"

#include <string>

#include "core/field_error.h"

namespace ringlet::text {

void MoveInlineReasoning(nlohmann::ordered_json& message, bool may_stay_open) {
  const InlineReasoning tags = FindInlineReasoning(message);
  if (!tags.opens() || (!tags.closes() && !may_stay_open)) return;
  const std::string whole = ContentOf(message);
  const size_t begin = tags.open + kThinkOpen.size();
  const std::string_view reasoning = std::string_view(whole).substr(begin, tags.close - begin);
  message["reasoning_content"] = tags.closes() ? Trim(reasoning, "\n") : reasoning;
  message["content"] =
      tags.closes()
          ? TrimStart(std::string_view(whole).substr(tags.close + kThinkClose.size()), "\n")
          : "";
}

void PrepareAnswers(CheckedConversation& checked, bool thinking) {
  const nlohmann::ordered_json& last = checked.messages.back();
  if (checked.continue_final_message && RoleOf(last) != "assistant") {
    throw FieldError("continue_final_message", "needs the last message to be the assistant's.");
  }
  for (nlohmann::ordered_json& message : checked.messages) {
    MoveInlineReasoning(message, thinking && checked.continue_final_message && &message == &last);
  }
}

}  // namespace ringlet::text
