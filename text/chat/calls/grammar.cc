#include "text/chat/calls/grammar.h"

#include <array>

#include "text/chat/members.h"
#include "text/jinja/python_json.h"

namespace ringlet::text {
namespace {

struct Clues {
  std::string_view first, second;
  const CallGrammar& (*grammar)();
};

// The first row whose clues all occur counts. Three families open a call with <tool_call>, and a
// vocabulary may keep the tokens of an older format.
constexpr auto kClues = std::to_array<Clues>({
    {"｜DSML｜", " calls>", DsmlV41Calls},
    {"｜DSML｜", "function_calls>", DsmlV32Calls},
    {"｜DSML｜", "", DsmlCalls},
    {"<｜tool▁calls▁begin｜>", "```json", DeepseekV3Calls},
    {"<｜tool▁calls▁begin｜>", "", DeepseekV31Calls},
    {"<|open|>", "<|end_of_msg|>", KimiCalls},
    {"<minimax:tool_call>", "", MinimaxCalls},
    {"<function=", "<parameter=", QwenCoderCalls},
    {"<tool_call>", "<arg_key>", GlmCalls},
    {"<|tool_call|>", "", GraniteCalls},
    {"<tool_call>", "", QwenCalls},
    {"<|python_tag|>", "", LlamaCalls},
    {"<|start_header_id|>", "\"parameters\"", LlamaCalls},
});

}  // namespace

void CallGrammar::AddJsonCall(const std::vector<Exit>& ends) {
  const int member = static_cast<int>(states.size());
  const int name_colon = member + 1, quote = member + 2, name = member + 3;
  const int arguments_colon = member + 4, arguments = member + 5, type = member + 6;
  states.insert(states.end(), {{Text::kSpace,
                                {{R"("name")", name_colon},
                                 {R"("arguments")", arguments_colon},
                                 {R"("parameters")", arguments_colon},
                                 {R"("type")", type},
                                 {",", member}}},
                               {Text::kSpace, {{":", quote}}},
                               {Text::kSpace, {{"\"", name}}},
                               {Text::kName, {{"\"", member}}},
                               {Text::kSpace, {{":", arguments}}},
                               {Text::kObject, {{"", member}}},
                               {Text::kSpace, {{":", type}, {R"("function")", member}}}});
  for (const Exit& end : ends) states[member].exits.emplace_back(end).ends_call = true;
}

std::vector<CallGrammar::Exit> CallGrammar::WithNewlineBefore(std::vector<Exit> exits) {
  for (size_t i = 0, count = exits.size(); i < count; ++i) {
    Exit copy = exits[i];
    copy.marker.insert(0, "\n");
    exits.push_back(std::move(copy));
  }
  return exits;
}

bool CallGrammar::Uses(std::string_view token) const {
  for (const State& state : states) {
    for (const Exit& exit : state.exits) {
      if (exit.marker.find(token) != std::string::npos) return true;
    }
  }
  return false;
}

const CallGrammar* RecognizeCalls(std::string_view text) {
  for (const auto& [first, second, grammar] : kClues) {
    if (text.find(first) != text.npos && text.find(second) != text.npos) return &grammar();
  }
  return nullptr;
}

void WriteCalls(const CallGrammar* grammar, const nlohmann::ordered_json& calls,
                MarkedText& content) {
  if (grammar != nullptr && grammar->write != nullptr) return grammar->write(calls, content);
  for (const nlohmann::ordered_json& call : calls) {
    content.AppendText((content.text().empty() ? "" : "\n") + JsonOfCall(call));
  }
}

std::string JsonOfCall(const nlohmann::ordered_json& call) {
  const nlohmann::ordered_json& function = Member(call, "function");
  return PythonJson(nlohmann::ordered_json::object(
      {{"name", Member(function, "name")}, {"arguments", Member(function, "arguments")}}));
}

}  // namespace ringlet::text
