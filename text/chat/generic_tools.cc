#include "text/chat/generic_tools.h"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "text/chat/calls/grammar.h"
#include "text/jinja/python_json.h"

namespace ringlet::text {
namespace {

constexpr std::string_view kToolInstructions = R"(You can call these tools:
{}
To call one, write a JSON object with its "name" and its "arguments" between <tool_use> and
</tool_use>, and end your turn. Its result will come in <tool_result> tags.)";

}  // namespace

void SpellOutTools(CheckedConversation& checked) {
  using Json = nlohmann::ordered_json;
  std::string listed;
  const auto list = [&](const Json& tools) {
    for (const Json& tool : tools) listed += PythonJson(Member(tool, "function")) + '\n';
  };
  list(std::exchange(checked.tools, nullptr));
  for (Json& message : checked.messages) {
    list(Member(message, "tools"));
    MarkedText content;
    content.AppendText(ContentOf(message));
    WriteCalls(&GenericCalls(), Member(message, "tool_calls"), content);
    message["content"] = content.text();
    for (const char* key : {"tools", "tool_calls"}) message.erase(key);
    if (RoleOf(message) != "tool") continue;
    // What followed a closing tag in a result would count as the user's words.
    message["content"] = fmt::format(
        "<tool_result>\n{}\n</tool_result>",
        boost::algorithm::replace_all_copy(content.text(), "</tool_result>", "<\\/tool_result>"));
  }
  if (RoleOf(checked.messages.front()) != "system") {
    checked.messages.insert(checked.messages.begin(),
                            Json::object({{"role", "system"}, {"content", ""}}));
  }
  auto& system = checked.messages.front()["content"].get_ref<std::string&>();
  system += (system.empty() ? "" : "\n\n") + fmt::format(kToolInstructions, listed);
}

}  // namespace ringlet::text
