#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "text/chat/checked_conversation.h"

namespace ringlet::text {

// What a chat template can write. Templates skip the rest without a word, or raise an error, so
// this is learned by rendering samples and looking for their words in the prompt.
struct TemplateCaps {
  bool user = true;
  bool first_system = true;
  bool system_without_question = true;  // Mistral's adds it to the last message, if the user's.
  bool later_system = true;
  bool without_user = true;  // Qwen3.5's raises an error if no message is the user's.
  // Qwen3.8's writes an empty reasoning, and then any that the content opens with.
  bool inline_reasoning = true;
  bool tools_without_system = true;
  bool tools_with_system = true;
  bool tools_in_message = true;
  bool calls = true;
  bool parallel_calls = true;
  bool content_beside_calls = true;
  bool calls_before_question = true;  // With tools, Llama 3.1's takes any first turn as the user's.
  bool results = true;
  std::set<std::string> named_roles;  // Those whose `name` it writes.
  // Most templates want a call's arguments as an object and its content as a string, but
  // DeepSeek-V3's wants text and null.
  ArgumentStyle arguments = ArgumentStyle::kObject;
  bool null_beside_calls = false;
};

// Gives the prompt, or nothing if the template raises an error.
using SampleRenderer = std::function<std::optional<std::string>(CheckedConversation)>;

// A template that raises an error for the plainest samples is taken to write everything.
TemplateCaps ProbeTemplate(const SampleRenderer& render);

// The values of `reasoning_effort` that a template tells apart. It may raise an error for others,
// as Qwen3.8's does, or take them for its default, as GLM-5.3's does.
struct TemplateEfforts {
  std::set<std::string_view> words;  // Of kEffortWords. Empty if any may be given.
  bool numbers = false;
};
// `quotes` says whether the template's source has a word as a string.
TemplateEfforts ProbeEfforts(const SampleRenderer& render,
                             const std::function<bool(std::string_view)>& quotes);

// Whether a message of `role` is written both at the start of a conversation, and later.
struct RolePlaces {
  bool first = false, later = false;
};
RolePlaces ProbeRole(const SampleRenderer& render, const std::string& role);

}  // namespace ringlet::text
