// Granite 3:
//   <|tool_call|>[{"name": "f", "arguments": {"n": [1, 2]}}, {"name": "g", "arguments": {}}]
// Granite 3.1 often spells the tag <tool_call>, or leaves it out.

#include <nlohmann/json.hpp>

#include "text/chat/calls/grammar.h"

namespace ringlet::text {
namespace {

void WriteGraniteCalls(const nlohmann::ordered_json& calls, MarkedText& content) {
  content.AppendTrusted("<|tool_call|>");
  for (size_t i = 0; i < calls.size(); ++i) {
    content.AppendText((i == 0 ? "[" : ", ") + JsonOfCall(calls[i]));
  }
  content.AppendText("]");
}

}  // namespace

const CallGrammar& GraniteCalls() {
  using Text = CallGrammar::Text;
  enum { kContent, kList, kCall };
  static const CallGrammar grammar = [] {
    CallGrammar made{
        {{Text::kContent,
          {{"<|tool_call|>", kList},
           {"<tool_call>", kList},
           {.marker = "[", .next = kList, .proof = CallGrammar::Proof::kOfferedToolFirst}}},
         {Text::kSpace, {{"[", kList}, {"{", kCall}, {",", kList}, {"]", kContent}}}},
        WriteGraniteCalls};
    made.AddJsonCall({{"}", kList}, {"]", kContent}});
    made.spelling = {"<|tool_call|>[", ", ", "]", R"({"name": ")", R"(", "arguments": )", "}"};
    return made;
  }();
  return grammar;
}

}  // namespace ringlet::text
