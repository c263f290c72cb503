// MiniMax-M2:
//   <minimax:tool_call>
//   <invoke name="f">
//   <parameter name="n">[1, 2]</parameter>
//   </invoke>
//   </minimax:tool_call>
// Only the outermost tags are control tokens. A value may hold the others as text.

#include "text/chat/calls/grammar.h"

namespace ringlet::text {

const CallGrammar& MinimaxCalls() {
  using Text = CallGrammar::Text;
  using Proof = CallGrammar::Proof;
  enum { kContent, kBlock, kName, kCall, kKey, kValue };
  const auto value_ends = [] {
    std::vector<CallGrammar::Exit> exits = CallGrammar::WithNewlineBefore(
        {{"</minimax:tool_call>", kContent, /*ends_call=*/true},
         {"</invoke></minimax:tool_call>", kContent, /*ends_call=*/true},
         {"</invoke>\n</minimax:tool_call>", kContent, /*ends_call=*/true},
         {"</invoke>\n<invoke name=\"", kName, /*ends_call=*/true, Proof::kOfferedTool}});
    exits.push_back(
        {.marker = "\n<parameter name=\"", .next = kKey, .proof = Proof::kNewParameter});
    exits.push_back({"</parameter>", kCall});
    return exits;
  };
  static const CallGrammar grammar{
      {
          {Text::kContent,
           {{"<minimax:tool_call>", kBlock},
            {.marker = "<invoke name=\"", .next = kName, .proof = Proof::kOfferedTool}}},
          {Text::kSpace, {{"<invoke name=\"", kName}, {"</minimax:tool_call>", kContent}}},
          {Text::kName, {{"\">", kCall}}},
          {Text::kSpace,
           {{"<parameter name=\"", kKey},
            {"</invoke>", kBlock, /*ends_call=*/true},
            {"<invoke name=\"", kName, /*ends_call=*/true},
            {"</minimax:tool_call>", kContent, /*ends_call=*/true}}},
          {Text::kKey, {{"\">", kValue}}},
          {Text::kTyped, value_ends()},
      },
      nullptr,
      {"<minimax:tool_call>\n", "", "</minimax:tool_call>", "<invoke name=\"", "\">\n",
       "</invoke>\n", CallSpelling::Tags{"<parameter name=\"", "\">", "\">", "</parameter>\n"}}};
  return grammar;
}

}  // namespace ringlet::text
