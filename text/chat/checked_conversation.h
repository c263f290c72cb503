#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include <nlohmann/json.hpp>

#include "text/chat/conversation.h"

namespace ringlet::text {

// Where formats differ in the messages that they take.
struct MessageStyle {
  enum class Arguments {
    kObject,         // Others are refused.
    kWrappedObject,  // Others become the argument "arguments".
    kText,
  };

  Arguments arguments = Arguments::kObject;
  bool null_beside_calls = false;  // For a message with calls and no content, rather than "".
  std::string_view part_separator = "\n";
  // Asked about roles other than system, user, assistant and tool.
  std::function<bool(std::string_view)> knows_role;
};

// In `messages`, which has at least one, `role` and `content` are strings. Reasoning is under both
// of its names. `tool_calls` is absent or not empty. Other members are as sent, less nulls.
struct CheckedConversation {
  nlohmann::ordered_json messages;
  nlohmann::ordered_json tools;   // Null or not empty.
  nlohmann::ordered_json kwargs;  // An object without nulls.
  std::optional<bool> thinking;
  nlohmann::ordered_json effort;  // Null, a word of OpenAI's or "max", or from 1 to 100.
  bool add_generation_prompt = false;
  bool continue_final_message = false;
};

// Throws FieldError.
CheckedConversation CheckConversation(const Conversation& conversation, const MessageStyle& style);

}  // namespace ringlet::text
