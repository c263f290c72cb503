#pragma once

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "tests/text/chat/reply.h"
#include "tests/text/tokenizer/load.h"
#include "text/chat/chat_format.h"
#include "text/chat/conversation.h"
#include "text/tokenizer/small_tokenizer.h"

namespace ringlet::text {

inline const std::string kHi = R"("messages": [{"role": "user", "content": "hi"}])";
inline const std::string kTools = R"("tools": [{"type": "function", "function": {"name": "f",
    "parameters": {"properties": {"s": {"type": "string"}, "n": {"type": "integer"}}}}}])";

// Gives a template a call parser, without which it takes no tools.
inline const std::string kParser = "{# <|python_tag|> #}";

// Stand-ins for DeepSeek's encoders: their names, with passages of our own.
inline const std::string kAnyEncoder = R"(
TOOLS_TEMPLATE = """{{tools {dsml_token}}}{tool_schemas}."""
response_format_template: str = "format {schema}"
tool_calls_block_name: str = "tool_calls"
)";
inline const std::string kV32Encoder = R"(
TOOLS_SYSTEM_TEMPLATE = """{{tools {dsml_token}}}{tool_schemas}."""
response_format_template: str = "format {schema}"
)";
inline const std::string kAprilEncoder = kAnyEncoder + "REASONING_EFFORT_MAX = 'Hardest.'\n";
inline const std::string kV41Encoder = kAnyEncoder + R"(
SYSTEM_SP_TOKEN = "<｜System｜>"
tool_calls_block_name = " calls"
tool_call_tag_name = " invoke"
tool_parameter_tag_name = " parameter"
REASONING_EFFORT_TEMPLATE = "Effort {budget}."
REASONING_EFFORT_MAPPINGS = {"low": 50, "high": 75, "max": 100}
DEFAULT_REASONING_EFFORT = "high"
)";

// From the members of a request.
inline Conversation Ask(const std::string& members) {
  nlohmann::ordered_json request = nlohmann::ordered_json::parse("{" + members + "}");
  return {.messages = request["messages"],
          .tools = request["tools"],
          .chat_template_kwargs = request["chat_template_kwargs"],
          .reasoning_effort = request["reasoning_effort"],
          .add_generation_prompt = request.value("add_generation_prompt", true),
          .continue_final_message = request.value("continue_final_message", false),
          .offer_tools = request.value("offer_tools", true)};
}

inline std::string WithArguments(const nlohmann::ordered_json& arguments) {
  return R"("messages": [{"role": "assistant", "content": null, "tool_calls": [{"function":
      {"name": "f", "arguments": )" +
         arguments.dump() + "}}]}]";
}

// Bytes, and these control tokens. As in DeepSeek's, some are special and some are normalised.
inline Tokenizer TokenizerWith(const std::vector<std::string>& tokens) {
  constexpr int kFirstId = 257;
  nlohmann::json file = nlohmann::json::parse(SmallTokenizerJson(kFirstId));
  file["normalizer"] = {{"type", "NFC"}};
  for (size_t i = 0; i < tokens.size(); ++i) {
    file["added_tokens"].push_back({{"id", kFirstId + i},
                                    {"content", tokens[i]},
                                    {"special", i % 3 == 0},
                                    {"normalized", i % 3 == 1}});
  }
  return LoadTokenizerText(file.dump());
}

class FormatTest : public testing::Test {
 protected:
  void Put(const std::string& name, const std::string& text) const {
    create_directories((folder_.path() / name).parent_path());
    WriteFile(folder_.path() / name, text);
  }

  ChatFormat Load(const std::string& chat_template = "") const {
    return {folder_.path(), chat_template};
  }
  ChatPrompt Render(const std::string& members, const std::string& chat_template = "") const {
    return Load(chat_template).Render(Ask(members), tokenizer_);
  }
  std::string Prompt(const std::string& members, const std::string& chat_template = "") const {
    return Render(members, chat_template).prompt.text();
  }
  // The prompt with each control token in brackets.
  std::string Tokens(const std::string& members) const {
    std::string shown;
    for (const int32_t id : tokenizer_.Encode(Render(members).prompt)) {
      const std::string bytes(tokenizer_.TokenBytes(id));
      shown += tokenizer_.IsControl(id) ? "[" + bytes + "]" : bytes;
    }
    return shown;
  }
  Reply ReplyTo(const std::string& members, const std::vector<std::string>& tokens) const {
    return ReadReply(tokens, Render(members).reply);
  }

  const ScratchFolder folder_;
  const Tokenizer tokenizer_ = TokenizerWith(
      {"<think>", "</think>", "<|user|>", "<|assistant|>", "<|end|>", "<|tool_call|>"});
};

}  // namespace ringlet::text
