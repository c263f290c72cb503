// Qwen2.5, Qwen3 and Granite 4:
//   <tool_call>
//   {"name": "f", "arguments": {"n": [1, 2]}}
//   </tool_call>
// The generic syntax has the tag <tool_use>, of which no known vocabulary makes a control token.

#include <nlohmann/json.hpp>

#include "text/chat/calls/grammar.h"

namespace ringlet::text {
namespace {

void WriteInTags(const CallSpelling& spelling, const nlohmann::ordered_json& calls,
                 MarkedText& content) {
  const std::string& open = spelling.before_name;
  for (const nlohmann::ordered_json& call : calls) {
    if (!content.text().empty()) content.AppendTrusted("\n");
    content.AppendTrusted(open.substr(0, open.find('{')));
    content.AppendText(JsonOfCall(call));
    content.AppendTrusted(spelling.after_arguments.substr(1));
  }
}

template <const CallGrammar& (*kGrammar)()>
CallGrammar MakeCallsInTags(const std::string& tag) {
  using Text = CallGrammar::Text;
  enum { kContent, kOpen, kClose, kCall };
  const std::string open = "<" + tag + ">", close = "</" + tag + ">";
  CallGrammar made{
      {{Text::kContent, {{open, kOpen}}},
       {Text::kSpace, {{"{", kCall}}},
       {Text::kSpace, {{close, kContent}}}},
      [](const auto& calls, auto& content) { WriteInTags(kGrammar().spelling, calls, content); },
      {"", "\n", "", open + "\n{\"name\": \"", R"(", "arguments": )", "}\n" + close}};
  // Small models drop the last brace.
  made.AddJsonCall({{"}", kClose}, {close, kContent}});
  return made;
}

}  // namespace

const CallGrammar& QwenCalls() {
  static const CallGrammar grammar = MakeCallsInTags<QwenCalls>("tool_call");
  return grammar;
}

const CallGrammar& GenericCalls() {
  static const CallGrammar grammar = MakeCallsInTags<GenericCalls>("tool_use");
  return grammar;
}

}  // namespace ringlet::text
