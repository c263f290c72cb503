// Qwen2.5, Qwen3 and Granite 4, with the members in either order:
//   <tool_call>
//   {"name": "f", "arguments": {"n": [1, 2]}}
//   </tool_call>

#include "text/chat/calls/grammar.h"

namespace ringlet::text {

const CallGrammar& QwenCalls() {
  using Text = CallGrammar::Text;
  enum { kContent, kOpen, kMember, kNameColon, kQuote, kName, kArgumentsColon, kArguments, kClose };
  static const CallGrammar grammar{{
      CallGrammar::ContentUntil({"<tool_call>"}, kOpen),
      {Text::kSpace, {{"{", kMember}}},
      {Text::kSpace,
       {{"\"name\"", kNameColon},
        {"\"arguments\"", kArgumentsColon},
        {",", kMember},
        {"}", kClose, /*ends_call=*/true},
        {"</tool_call>", kContent, /*ends_call=*/true}}},  // Small models drop the last brace.
      {Text::kSpace, {{":", kQuote}}},
      {Text::kSpace, {{"\"", kName}}},
      {Text::kName, {{"\"", kMember}}},
      {Text::kSpace, {{":", kArguments}}},
      {Text::kObject, {{"", kMember}}},
      {Text::kSpace, {{"</tool_call>", kContent}}},
  }};
  return grammar;
}

}  // namespace ringlet::text
