#include <exception>
#include <iostream>
#include <string>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "text/chat/chat_format.h"
#include "text/chat/conversation.h"

namespace {

using Json = nlohmann::ordered_json;

Json Answer(const ringlet::text::ChatFormat& format, Json request) {
  const ringlet::text::Conversation conversation{
      .messages = request["messages"],
      .tools = request["tools"],
      .chat_template_kwargs = request["chat_template_kwargs"],
      .reasoning_effort = request["reasoning_effort"],
      .add_generation_prompt = request.value("add_generation_prompt", true),
      .continue_final_message = request.value("continue_final_message", false)};
  try {
    return Json::object({{"prompt", format.Render(conversation).text}});
  } catch (const ringlet::InputError& error) {
    return Json::object({{"error", error.what()}});
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "chat_probe FOLDER   prints the prompt for each line of JSON on stdin\n";
    return 2;
  }
  const ringlet::text::ChatFormat format(argv[1], "");
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << Answer(format, Json::parse(line)) << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
