#include <exception>
#include <filesystem>
#include <iostream>
#include <string>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "text/chat/chat_format.h"
#include "text/chat/conversation.h"
#include "text/model_folder.h"

namespace {

namespace text = ringlet::text;
using Json = nlohmann::ordered_json;
using Kind = text::ReplyPiece::Kind;

Json ParseReply(const text::Tokenizer& tokenizer, const text::ReplySyntax& syntax,
                const Json& request) {
  text::ReplyReader reader(tokenizer, syntax,
                           {.stop_strings = request.value("stop", std::vector<std::string>())});
  std::vector<text::ReplyPiece> pieces;
  for (const int32_t token : request["reply"]) reader.Push(token, pieces);
  reader.Finish(pieces, /*turn_ended=*/!request.value("cut", false));
  Json reply = {{"reasoning", ""}, {"content", ""}, {"calls", Json::array()}};
  for (const auto& [kind, text] : pieces) {
    if (kind == Kind::kCallName) {
      reply["calls"].push_back(Json::array({text, ""}));
      continue;
    }
    Json& whole = kind == Kind::kCallArguments
                      ? reply["calls"].back()[1]
                      : reply[kind == Kind::kContent ? "content" : "reasoning"];
    whole.get_ref<std::string&>() += text;
  }
  return reply;
}

Json Answer(const text::ChatFormat& format, const text::Tokenizer& tokenizer, Json request) {
  const Json schema = request["response_schema"];
  const text::Conversation conversation{
      .messages = request["messages"],
      .tools = request["tools"],
      .chat_template_kwargs = request["chat_template_kwargs"],
      .reasoning_effort = request["reasoning_effort"],
      .add_generation_prompt = request.value("add_generation_prompt", true),
      .continue_final_message = request.value("continue_final_message", false),
      .tool_choice = {.required = request.value("tool_choice", "") == "required"},
      .response_schema = schema.is_null() ? nullptr : &schema};
  try {
    const text::ChatPrompt rendered = format.Render(conversation, tokenizer);
    if (request.contains("reply")) return ParseReply(tokenizer, rendered.reply, request);
    return {{"prompt", rendered.prompt.text()}, {"ids", tokenizer.Encode(rendered.prompt)}};
  } catch (const ringlet::InputError& error) {
    return Json::object({{"error", error.what()}});
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::cerr << "chat_probe FOLDER [CHAT_TEMPLATE]\n"
                 "For each request on stdin, a line of JSON, prints its prompt, or parses the\n"
                 "token ids in its member \"reply\".\n";
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  const text::ChatFormat format(folder, argc == 3 ? argv[2] : "");
  const text::Tokenizer tokenizer(text::TokenizerFile(folder));
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << Answer(format, tokenizer, Json::parse(line)) << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
