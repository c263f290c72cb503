#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

namespace ringlet::text {

// Which calls a reply must make, if tools are offered.
struct ToolChoice {
  bool required = false;
  std::string name;  // If not empty, exactly one call of this tool is required.
};

// A chat as a client sent it, in OpenAI's shapes and not yet checked. Null means unset.
struct Conversation {
  nlohmann::ordered_json messages;
  nlohmann::ordered_json tools;
  nlohmann::ordered_json chat_template_kwargs;
  nlohmann::ordered_json reasoning_effort;
  std::optional<bool> thinking;
  bool add_generation_prompt = true;
  bool continue_final_message = false;  // Overrides add_generation_prompt.
  bool offer_tools = true;              // False leaves them out of the prompt.
  ToolChoice tool_choice;
  // That of a constraint on the reply, for a format that tells the model of it. Not owned.
  const nlohmann::ordered_json* response_schema = nullptr;
};

}  // namespace ringlet::text
