// Qwen3-Coder and Qwen3.5:
//   <tool_call>
//   <function=f>
//   <parameter=n>
//   [1, 2]
//   </parameter>
//   </function>
//   </tool_call>
// They are known to leave out the first tag, and closing ones.

#include "text/chat/calls/grammar.h"

namespace ringlet::text {

const CallGrammar& QwenCoderCalls() {
  using Text = CallGrammar::Text;
  enum { kContent, kBlock, kName, kCall, kKey, kValue };
  static const CallGrammar grammar{
      {
          {Text::kContent,
           {{"<tool_call>", kBlock},
            {.marker = "<function=", .next = kName, .proof = CallGrammar::Proof::kOfferedTool}}},
          {Text::kSpace,
           {{"<function=", kName}, {"<tool_call>", kBlock}, {"</tool_call>", kContent}}},
          {Text::kName, {{">", kCall}}},
          {Text::kSpace,
           {{"<parameter=", kKey},
            {"</function>", kBlock, /*ends_call=*/true},
            {"</tool_call>", kContent, /*ends_call=*/true}}},
          {Text::kKey, {{.marker = ">", .next = kValue, .takes_newline = true}}},
          {Text::kTyped,
           {{"\n</parameter>", kCall},
            {"</parameter>", kCall},
            {.marker = "\n<parameter=", .next = kKey, .proof = CallGrammar::Proof::kNewParameter},
            {"\n</tool_call>", kContent, /*ends_call=*/true},
            {"</function>\n</tool_call>", kContent, /*ends_call=*/true},
            {"\n</function>\n</tool_call>", kContent, /*ends_call=*/true}}},
      },
      nullptr,
      {"", "\n", "", "<tool_call>\n<function=", ">\n", "</function>\n</tool_call>",
       CallSpelling::Tags{"<parameter=", ">\n", ">\n", "\n</parameter>\n"}}};
  return grammar;
}

}  // namespace ringlet::text
