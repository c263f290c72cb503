#pragma once

#include <string_view>

#include "text/chat/checked_conversation.h"
#include "text/chat/reply_markup.h"
#include "text/chat/spaces.h"

namespace ringlet::text {

// Some clients send an assistant's reasoning back inside its content, tags and all. These are the
// offsets of those tags, or npos. Any other tag in a message is text.
struct InlineReasoning {
  size_t open = std::string_view::npos;  // Absent if the prompt had opened the reasoning.
  size_t close = std::string_view::npos;

  bool opens() const { return open != std::string_view::npos; }
  bool closes() const { return close != std::string_view::npos; }
};

// Without an opening tag, a closing one counts only on a line of its own, since a sentence may
// mention it. `suffix` is what has been appended to the client's content, if anything has.
inline InlineReasoning FindInlineReasoning(const nlohmann::ordered_json& message,
                                           std::string_view suffix = {}) {
  if (RoleOf(message) != "assistant" || !ReasoningOf(message).empty()) return {};
  std::string_view content = ContentOf(message);
  if (content.ends_with(suffix)) content.remove_suffix(suffix.size());
  if (Trim(content).starts_with(kThinkOpen)) {
    return {content.find(kThinkOpen), content.find(kThinkClose)};
  }
  for (size_t begin = 0; begin < content.size();) {
    const std::string_view line = content.substr(begin, content.find('\n', begin) - begin);
    if (Trim(line) == kThinkClose) return {.close = begin + line.find(kThinkClose)};
    begin += line.size() + 1;
  }
  return {};
}

// For a format that has a place for reasoning: moves it there from a content that opens with it.
void MoveInlineReasoning(nlohmann::ordered_json& message, bool may_stay_open);
// Does so for every message. Throws FieldError if one that is not the assistant's is to be
// continued.
void PrepareAnswers(CheckedConversation& checked, bool thinking);

}  // namespace ringlet::text
